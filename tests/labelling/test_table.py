"""What `label` writes to labels.csv, and what it leaves as it was."""

import csv
import errno
import io
import os
from random import Random

import pytest
from helpers import configured, source
from PIL import Image

from cond_attention.data.labels.label_table import label, read_table
from cond_attention.data.pixels.crops import Box
from cond_attention.errors import InputError
from cond_attention.labelling.entries import NO_TEXT, Entry
from cond_attention.labelling.folder import STATE_FOLDER, ConflictError, LabelledFolder
from cond_attention.tasks import task_for


@pytest.fixture
def path(tmp_path):
    (tmp_path / "images" / STATE_FOLDER).mkdir(parents=True)
    for shade, name in enumerate("abc"):
        Image.new("L", (40, 20), shade).save(tmp_path / "images" / f"{name}.png")
    return tmp_path / "images"


def opened(path):
    config = configured("reader", {})
    return LabelledFolder(path, config.data, task_for(config).label_options())


def save(folder, name, *entries):
    """Saves a label as the page does, with each entry in place of the one at its position."""
    folder.refresh()
    entries = tuple(Entry(entry) if isinstance(entry, str) else entry for entry in entries)
    folder.save(name, entries, range(len(entries)), folder.table.label(name))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize("delimiter", ",;")
def test_only_the_changed_cell_and_the_new_row_differ(path, delimiter, newline, encoding):
    def content(*lines):
        return newline.join(lines).replace(",", delimiter).encode(encoding)

    top = "Meters in Köln", "", "Note,Label,File,Sum"
    others = ' "two\nlines",007,gone.png,=B1+1', ""
    (path / "labels.csv").write_bytes(content(*top, '"say ""hi""",old,B.PNG,', *others, ",x,c.png"))
    (path / "labels.csv").chmod(0o640)
    save(folder := opened(path), "b.png", "né")
    save(folder, "a.png", "007")
    wanted = content(*top, '"say ""hi""",né,B.PNG,', *others, ",x,c.png", ",007,a.png,", "")
    assert (path / "labels.csv").read_bytes() == wanted
    assert (path / "labels.csv").stat().st_mode & 0o777 == 0o640


@pytest.mark.parametrize("seed", range(5))
def test_any_series_of_labels_is_read_back_and_none_is_a_formula(path, seed):
    rng, folder, wanted = Random(seed), opened(path), {}
    for _ in range(60):
        texts = [
            "".join(rng.choices("07a \",;\t\n=+-@'|é京", k=rng.randrange(5)))
            for _ in range(rng.randint(1, 3))
        ]
        name = rng.choice(folder.names)
        wanted[name] = [
            Entry(label(text), rng.choice([None, Box(1, 2.5, 30, 10)])) for text in texts
        ]
        save(folder, name, *wanted[name])
        rows = read_table(path / "labels.csv")
        assert {
            name: [(x.text, x.box) for x in rows if x.file == name] for name in wanted
        } == wanted
    cells = [
        cell for row in csv.reader(io.StringIO((path / "labels.csv").read_text())) for cell in row
    ]
    assert not any(cell.startswith(("=", "+", "@")) for cell in cells)


def test_a_deleted_region_takes_its_own_row_with_it(path):
    header = "file,text,left,top,width,height,note\n"
    (path / "labels.csv").write_text(f"{header}a.png,x,0,0,9,9,first\na.png,y,9,9,9,9,second\n")
    folder = opened(path)
    folder.save("a.png", (Entry("y", Box(8, 9, 9, 9)),), [1], folder.label("a.png"))
    assert (path / "labels.csv").read_text() == f"{header}a.png,y,8,9,9,9,second\n"


def test_an_edit_in_a_spreadsheet_is_kept(path):
    save(folder := opened(path), "a.png", "1")
    (path / "labels.csv").write_text("file,text,note\na.png,2,edited\nb.png,3,\n")
    save(folder, "c.png", "4")
    with pytest.raises(ConflictError, match="labelled this image: 3"):
        folder.save("b.png", (Entry("5"),), [None], ())
    assert (
        path / "labels.csv"
    ).read_text() == "file,text,note\na.png,2,edited\nb.png,3,\nc.png,4,\n"
    assert not folder.lost


def test_labels_that_a_spreadsheet_saved_over_can_be_restored(path):
    (path / "labels.csv").write_text("file,text\na.png,wrong\n")
    folder = opened(path)
    for name, text in {"a.png": "right", "b.png": "007", "c.png": "new"}.items():
        save(folder, name, text)
    (path / "labels.csv").write_text("file,text,note\na.png,wrong,mine\nb.png,7,\n")
    opened(path).restore()
    assert (
        path / "labels.csv"
    ).read_text() == "file,text,note\na.png,right,mine\nb.png,007,\nc.png,new,\n"


def test_a_full_disk_loses_nothing_and_the_label_can_be_saved_later(path, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, "full")

    save(folder := opened(path), "a.png", "1")
    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", full)
        with pytest.raises(OSError, match="free some space"):
            save(folder, "b.png", "2")
    save(folder, "c.png", "3")
    assert (path / "labels.csv").read_text() == "file,text\na.png,1\nc.png,3\n"


def test_a_character_that_the_encoding_lacks_is_refused(path):
    (path / "labels.csv").write_bytes(content := "file,text\na.png,é\n".encode("cp1252"))
    with pytest.raises(InputError, match="Save the table as UTF-8"):
        save(opened(path), "b.png", "京")
    assert (path / "labels.csv").read_bytes() == content


def test_an_empty_row_is_a_label_only_once_it_is_confirmed(path):
    (path / "labels.csv").write_text("file,text\na.png,\nb.png,\n")
    save(opened(path), "a.png", *NO_TEXT)
    assert opened(path).labelled() == ["a.png"]


def test_another_tool_s_labels_are_copied_and_left_as_they_are(path):
    (path / "train.txt").write_text("a.png\tone\n")
    (path / "test.txt").write_text("b.png\ttwo\n")
    folder = opened(path)
    assert not (path / "labels.csv").exists()
    save(folder, "a.png", "1")
    assert (path / "train.txt").read_text() == "a.png\tone\n"
    assert {row[:3] for row in read_table(path / "labels.csv")} == {
        ("a.png", "1", "train"),
        ("b.png", "two", "test"),
    }


@pytest.mark.parametrize("content", ["filename,words\na.png,1\n", "a.png 1\n", "file\ttext\n"])
def test_a_table_that_cannot_take_rows_is_refused(path, content):
    (path / "labels.csv").write_text(content)
    with pytest.raises(InputError, match="another name, and its labels will be copied"):
        opened(path)


def test_a_model_s_answers_in_the_folder_are_no_labels(path):
    (path / "answers.tsv").write_text("a.png\t12\t0.98\n")
    assert opened(path).labelled() == []


def test_no_file_outside_the_folder_is_an_image_of_it(path):
    Image.new("L", (9, 9)).save(path.parent / "secret.png")
    (path / "link.png").symlink_to(path.parent / "secret.png")
    (path / "labels.csv").write_text("file,text\n../secret.png,1\n")
    folder = opened(path)
    assert (folder.names, folder.labelled()) == (["a.png", "b.png", "c.png"], [])
    (path / "a.png").unlink()
    (path / "a.png").symlink_to(path.parent / "secret.png")
    for name in ("a.png", "link.png", "../secret.png", str(path.parent / "secret.png")):
        with pytest.raises(InputError, match="is not an image in"):
            folder.image(name)


def test_an_image_is_held_out_as_training_would_hold_it_out(path):
    for shade in range(3, 60):
        Image.new("L", (40, 20), shade).save(path / f"{shade}.png")
    folder = opened(path)
    splits = {name: folder.split(name) for name in folder.names}
    for name in splits:
        save(folder, name, "x")
    open_split = source(configured("reader", {"data.path": path}))
    assert {
        x.name: split
        for split in ("train", "validation", "test")
        for x in open_split(split).records()
    } == splits


def test_file_names_that_look_like_labels_are_not_stored_as_labels(path):
    for old, new in zip("abc", ["kitchen", "cellar", "garage"], strict=True):
        (path / f"{old}.png").rename(path / f"{new}.png")
    save(opened(path), "cellar.png", "0421")
    assert (path / "labels.csv").read_text() == "file,text\ncellar.png,0421\n"
