"""Files with several pages, odd shapes and equal names."""

import concurrent.futures
import contextlib
import io
import json
import warnings
from pathlib import Path

import numpy as np
import pytest
from helpers import blocks
from PIL import Image, TiffImagePlugin

import cond_attention
from cond_attention import InputError
from cond_attention.cli.image_files import ImageFile, PictureNames
from cond_attention.data.pixels.images import open_image, open_pages
from cond_attention.reading.locating import photos as photo_batches

TEXTS = ["rg", "b", "gr"]


def pages():
    return [blocks(text, np.random.default_rng(0)) for text in TEXTS]


def test_each_page_gets_a_result_and_a_picture(cli, workdir, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    first, *others = pages()
    first.save("scan.tif", append_images=others)
    first.save("one.tif")
    flags = "--json", "--attention=maps", "--coco=coco.json"
    status, out, _ = cli("predict", workdir, "scan.tif", "one.tif", *flags)
    found = list(map(json.loads, out.splitlines()))
    assert status == 0
    assert [(x["text"], x.get("page")) for x in found] == [
        ("rg", 1),
        ("b", 2),
        ("gr", 3),
        ("rg", None),
    ]
    assert {Path(x["picture"]) for x in found} == set((tmp_path / "maps").iterdir())
    assert len({x["image_id"] for x in json.loads(Path("coco.json").read_text())}) == 4
    assert cli("predict", workdir, "scan.tif")[1].splitlines()[1].startswith("scan.tif#page=2\tb\t")
    assert [x.page for x in cond_attention.load(workdir).predict("scan.tif")] == [1, 2, 3]
    with pytest.warns(UserWarning, match="several pages"):
        open_image("scan.tif")


def test_pages_have_their_own_size_and_rotation_and_a_thumbnail_is_none(tmp_path):
    first, second, _ = pages()
    with TiffImagePlugin.AppendingTiffWriter(tmp_path / "a.tif", new=True) as file:
        for image, tags in (
            (first.transpose(Image.Transpose.ROTATE_90), {274: 6}),
            (first.resize((8, 4)), {254: 1}),
            (second.resize((96, 30)), {}),
        ):
            image.save(file, "TIFF", tiffinfo=tags)
            file.newFrame()
    one, two = open_pages(tmp_path / "a.tif")
    np.testing.assert_array_equal(one.image, first)
    np.testing.assert_array_equal(two.image, second.resize((96, 30)))
    assert two.number == 2


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("compression", ["raw", "tiff_deflate"])
def test_a_file_that_is_cut_off_gives_its_whole_pages_and_then_an_error(compression):
    first, *others = wanted = pages()
    first.save(file := io.BytesIO(), "TIFF", append_images=others, compression=compression)
    counts = set()
    for size in range(0, len(file.getvalue()) - 16, 7):
        found = []
        with contextlib.suppress(InputError):
            for page in open_pages(file.getvalue()[:size]):
                found.append(page.image.tobytes())
            assert len(found) == 3
        assert found == [page.tobytes() for page in wanted[: len(found)]]
        counts.add(len(found))
    assert counts >= {0, 1, 2}


@pytest.mark.parametrize("damaged", [1, 2])
def test_a_damaged_page_is_named_and_hides_no_other(cli, workdir, tmp_path, damaged):
    first, *others = pages()
    first.save(file := tmp_path / "a.tif", append_images=others, compression="tiff_deflate")
    with Image.open(file) as image, file.open("r+b") as content:
        image.seek(damaged - 1)
        content.seek(image.tag_v2[273][0])
        content.write(bytes(8))
    status, out, err = cli("predict", workdir, file, "--json")
    assert [json.loads(line)["page"] for line in out.splitlines()] == [3 - damaged, 3]
    assert (status, f"damaged on page {damaged}" in err) == (2, True)
    if damaged == 1:
        with pytest.raises(InputError, match="page 1"):
            open_image(file)


@pytest.mark.parametrize("ending", ["gif", "webp", "png"])
def test_an_animation_gets_a_note(cli, workdir, tmp_path, ending):
    first, *others = pages()
    first.save(file := tmp_path / f"a.{ending}", save_all=True, append_images=others)
    status, out, err = cli("predict", workdir, file)
    assert (status, out.count("\n"), "only one is read" in err) == (0, 1, True)


@pytest.mark.parametrize("size", [(1, 20_000_000), (200_000, 1)])
def test_a_very_long_image_is_refused_in_one_line(tmp_path, size):
    Image.new("1", size).save(tmp_path / "thin.png")
    for source in (tmp_path / "thin.png", Image.new("1", size)):
        with pytest.raises(InputError, match="over 100,000 pixels long"):
            open_image(source)


@pytest.mark.slow
def test_a_locator_cuts_no_huge_window_from_a_thin_image(monkeypatch):
    cut, areas = photo_batches.cut, []

    def measured(image, window):
        areas.append(window.width * window.height)
        assert areas[-1] < 50 * 2 * 60_000
        return cut(image, window)

    monkeypatch.setattr(photo_batches, "cut", measured)
    cond_attention.load("house-numbers").predict(Image.linear_gradient("L").resize((2, 60_000)))
    assert len(areas) == 3


def test_pictures_keep_their_subfolders(cli, workdir, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, image in zip(("in/a/x.png", "in/b/x.png", "in/b/x-2.png"), pages(), strict=True):
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        image.save(name)
    for out, images in (("all", ["in"]), ("each", ["in/a/x.png", "in/b"])):
        lines = cli("predict", workdir, *images, f"--attention={out}", "--json")[1].splitlines()
        for found in map(json.loads, lines):
            wanted = Path(out, Path(found["file"]).relative_to("in")).with_suffix(".attention.png")
            assert (found["picture"], wanted.exists()) == (str(tmp_path / wanted), True)


def test_names_that_would_clash_get_numbers():
    files = [ImageFile(Path(x), Path(x)) for x in ("a.png", "a-2.png", "A.jpg", "a.gif")]
    names = PictureNames(files)
    taken = [names.take(file.path, None).name.removesuffix(".attention.png") for file in files]
    assert taken == ["a", "a-2", "A-3", "a-4"]


def test_predict_never_touches_the_warning_filters(workdir, folder, monkeypatch):
    model, files = cond_attention.load(workdir), [folder / "0.png"] * 4
    wanted = [x.text for x in model.predict(files)]
    monkeypatch.setattr(warnings, "catch_warnings", None)  # It is not safe among threads.
    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        assert [[x.text for x in own] for own in pool.map(model.predict, [files] * 8)] == [
            wanted
        ] * 8
    monkeypatch.undo()
