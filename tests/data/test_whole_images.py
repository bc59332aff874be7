"""Labels that give several texts in one image, and PDF files."""

import json

import pytest
from helpers import configured, source, written
from PIL import Image

from cond_attention.data.pixels.images import open_pages
from cond_attention.errors import InputError

TEXTS = [("Total, due", 10, 10, 90, 20), ("007", 10, 40, 40, 20)]


def corners(left, top, width, height):
    return [(left, top), (left + width, top), (left + width, top + height), (left, top + height)]


def table(folder):
    rows = [f'train/a.png,"{text}",{",".join(map(str, box))},train' for text, *box in TEXTS]
    (folder / "labels.csv").write_text("\n".join(["file,text,left,top,width,height,split", *rows]))


def icdar_lines(prefix=""):
    return [
        ",".join(str(x) for xy in corners(*box) for x in xy) + f",{prefix}{text}"
        for text, *box in TEXTS
    ]


def icdar_2015(folder):
    (folder / "train_gt").mkdir()
    (folder / "train_gt" / "gt_a.txt").write_bytes("\r\n".join(icdar_lines()).encode("utf-8-sig"))


def icdar_multilingual(folder):
    (folder / "train" / "a.txt").write_text("\n".join(icdar_lines("Latin,")))


def icdar_2013(folder):
    lines = [f'{x}, {y}, {x + w}, {y + h}, "{text}"' for text, x, y, w, h in TEXTS]
    (folder / "train" / "gt_a.txt").write_text("\n".join(lines))


def paddle(folder):
    regions = [{"transcription": text, "points": corners(*box)} for text, *box in TEXTS]
    (folder / "train_label.txt").write_text(f"train/a.png\t{json.dumps(regions)}\n")


def records(folder, config):
    settings = {"data.path": folder, "data.validation_share": 0, "data.test_share": 0}
    return list(source(configured(config, settings))("train").records())


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "train").mkdir()
    Image.new("RGB", (120, 80)).save(tmp_path / "train" / "a.png")
    return tmp_path


@pytest.mark.parametrize("write", [table, icdar_2015, icdar_multilingual, icdar_2013, paddle])
def test_every_layout_gives_one_image_with_its_regions_or_else_its_crops(folder, write):
    write(folder)
    [record] = records(folder, "photo_reader")
    assert record.texts == ("Total, due\n007",)
    assert [(x.text, list(x.corners)) for x in record.regions] == [
        (text, corners(*box)) for text, *box in TEXTS
    ]
    assert {(*x.texts, *x.box) for x in records(folder, "reader")} == set(TEXTS)


def test_an_unreadable_region_is_kept_for_a_locator_and_is_no_crop(folder):
    (folder / "train" / "a.txt").write_text("\n".join([*icdar_lines(), "0,0,5,0,5,5,0,5,###"]))
    [record] = records(folder, "photo_reader")
    assert [region.text for region in record.regions] == ["Total, due", "007", ""]
    assert len(records(folder, "reader")) == 2


def test_a_damaged_line_is_named(folder):
    (folder / "train" / "a.txt").write_text("\n".join([*icdar_lines(), "0,0,5,word"]))
    with pytest.raises(InputError, match=r"a\.txt, line 3 needs eight coordinates"):
        records(folder, "photo_reader")


def test_each_page_of_a_pdf_file_is_rendered(tmp_path):
    pytest.importorskip("pypdfium2")
    first, second = written("FIRST"), Image.new("RGB", (100, 50), "red")
    first.save(tmp_path / "a.pdf", append_images=[second], resolution=100)
    pages = list(open_pages(tmp_path / "a.pdf"))
    assert [(page.number, page.image.width) for page in pages] == [
        (1, pytest.approx(2 * first.width, abs=1)),
        (2, 200),
    ]
    assert pages[1].image.getpixel((50, 50)) == pytest.approx((255, 0, 0), abs=3)
    (tmp_path / "cut.pdf").write_bytes((tmp_path / "a.pdf").read_bytes()[:200])
    with pytest.raises(InputError, match=r"cut\.pdf is truncated or damaged"):
        list(open_pages(tmp_path / "cut.pdf"))
