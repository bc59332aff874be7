"""Other tools' layouts open as they are, and `cond-attention data` says what it found."""

import io
import json
import os
import re
import unicodedata

import lmdb
import numpy as np
import openpyxl
import pytest
from helpers import configured, noise, shared, source, write_folder, write_svhn
from PIL import Image

from cond_attention import InputError
from cond_attention.data.records import SPLITS

TEXTS = {"train": ["007", 'a "b', "é,x", "7"], "test": ['c"', "=1"]}
ALL = [(split, n, text) for split, texts in TEXTS.items() for n, text in enumerate(texts)]


def png(split, number):
    Image.fromarray(noise(8, 16, number + 10 * (split == "test"))).save(file := io.BytesIO(), "PNG")
    return file.getvalue()


def lay_out(root, image, table, line, header=""):
    """Each is a template over an example's split, number and text."""
    for split, number, text in ALL:
        quoted = '"{}"'.format(text.replace('"', '""'))
        names = {"split": split, "n": number, "text": text, "csv": quoted, "json": json.dumps(text)}
        names["icdar"] = json.dumps(text, ensure_ascii=False)
        image_file, table_file = (root / name.format(**names) for name in (image, table))
        for file in (image_file, table_file):
            file.parent.mkdir(parents=True, exist_ok=True)
        image_file.write_bytes(png(split, number))
        start = "" if table_file.exists() or not header else header + "\n"
        with table_file.open("a", encoding="utf-8") as file:
            file.write(start + line.format(**names) + "\n")
    return root


def opened(path, config="reader", **changes):
    """Each image's split and labels. Validation, which comes out of training, counts as that."""
    open_split = source(configured(config, {"data.path": path} | changes))
    records = [(name, record) for name in SPLITS for record in open_split(name).records()]
    assert len({record.name for _, record in records}) == len(records)
    return {x.encoded(): ("test" if name == "test" else "train", *x.texts) for name, x in records}


EXPECTED = {png(split, number): (split, text) for split, number, text in ALL}
WITH_SPLITS = {
    "two lists": ("{split}/{n}.png", "{split}.txt", "{split}/{n}.png\t{text}"),
    "lists of bare names": ("images/{split}/{n}.png", "{split}_list.txt", "{n}.png\t{text}"),
    "a gt.txt in each": ("{split}/{n}.png", "{split}/gt.txt", "{n}.png\t{text}"),
    "PaddleOCR": ("{split}/{n}.png", "rec_gt_{split}.txt", "data/{split}/{n}.png\t{text}"),
    "EasyOCR": ("en_{split}/{n}.png", "en_{split}/labels.csv", "{n}.png,{text}", "filename,words"),
    "HF csv": ("a/{split}/{n}.png", "a/{split}/metadata.csv", "{n}.png,{csv}", "file_name,text"),
    "HF jsonl": (
        *("{split}/{n}.png", "{split}/metadata.jsonl"),
        '{{"file_name": "{n}.png", "text": {json}}}',
    ),
    "any name": ("{split}{n}.png", "cars-{split}.tsv", "{split}{n}.png\t{text}", "Image\tLabel"),
    "split column": ("{split}/{n}.png", "mine.csv", "{n}.png,{csv},{split}", "file,text,split"),
    "splits in the paths": ("{split}/{n}.png", "gt.txt", "{split}/{n}.png\t{text}"),
    "another machine's paths": (
        "{split}/{n}.png",
        "{split}.txt",
        "C:\\me\\{split}\\{n}.PNG\t{text}",
    ),
    "names without endings": ("{split}/{n}.png", "{split}.csv", "{n},{csv}", "image,label"),
    "sidecars": ("{split}/x/{n}.PNG", "{split}/x/{n}.txt", "{text}"),
    "Tesseract": ("{split}/{n}.bin.png", "{split}/{n}.gt.txt", "{text}"),
}
WITHOUT_SPLITS = {
    "gt.txt": ("{split}{n}.png", "gt.txt", "{split}{n}.png\t{text}"),
    "sidecars named like lists": ("{split}_{n}.png", "{split}_{n}.png.txt", "{text}"),
    "ICDAR": ("{split}{n}.png", "gt.txt", "{split}{n}.png, {icdar}"),
    "Flickr's tokens": ("a/{split}{n}.png", "results_2013.token", "{split}{n}.png#0\t{text}"),
    "Kaggle": ("Images/{split}{n}.png", "captions.txt", "{split}{n}.png,{csv}", "image,caption"),
    "Flickr30k": (
        *("flickr30k_images/flickr30k_images/{split}{n}.png", "flickr30k_images/results.csv"),
        *("{split}{n}.png| 0| {text}", "image_name| comment_number| comment"),
    ),
}


@pytest.mark.parametrize("config", ["reader", "captioner"])
@pytest.mark.parametrize("saved", ["utf-8", "utf-16", "cp1252"])
@pytest.mark.parametrize("layout", WITH_SPLITS | WITHOUT_SPLITS)
def test_a_layout_opens_as_shipped(tmp_path, layout, saved, config):
    root = lay_out(tmp_path / "data", *(WITH_SPLITS | WITHOUT_SPLITS)[layout])
    for file in root.rglob("*.*") if saved != "utf-8" else ():
        if file.suffix.lower() != ".png":
            file.write_text(file.read_text("utf-8"), saved, newline="\r\n")
    for name in ("README.txt", "._gt.txt", "~$labels.xlsx", "dataset_infos.json"):
        (root / name).write_text("{}")
    kept = slice(layout in WITHOUT_SPLITS, None)
    assert {k: v[kept] for k, v in opened(root, config).items()} == {
        k: v[kept] for k, v in EXPECTED.items()
    }


def test_a_list_that_is_given_alone_finds_its_own_split_s_images(tmp_path):
    lay_out(tmp_path, "{split}/{n}.png", "{split}.txt", "{n}.png\t{text}")
    (tmp_path / "train").rename(tmp_path / "images")
    assert opened(tmp_path / "test.txt").keys() == {png("test", 0), png("test", 1)}


def test_sidecars_keep_names_that_differ_in_case_and_give_a_caption_a_line(tmp_path):
    for number, name in enumerate("aA"):
        (tmp_path / f"{name}.png").write_bytes(png("test", number))
        (tmp_path / f"{name}.txt").write_text(f"{name} one\n\n{name} two\n")
    found = {key: texts for key, (_, *texts) in opened(tmp_path, "captioner").items()}
    assert found == {png("test", 0): ["a one", "a two"], png("test", 1): ["A one", "A two"]}


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"test_2015.txt": "a.png\t1"}, "also has test_2015.txt"),
        ({"test/gt.txt": "a.png\t1"}, "also has test/gt.txt"),
        ({"labels.csv": "file,text,subset\na.png,1,test"}, "'subset' is not used"),
        ({"labels.csv": "file,text,xmin\na.png,1,5"}, "'xmin' is not used"),
        ({"labels.csv": "a.png\t1.0\nb.png\t2.0\nc.png\t3.0"}, "Every label is like '1.0'"),
        *(({"labels.csv": f"a.png\t{x}"}, "spreadsheet") for x in ('="07"', "#WERT!", "?A1", "Ã©")),
    ],
)
def test_what_is_left_out_or_looks_wrong_is_noted(tmp_path, capsys, files, message):
    for name, content in ({"labels.csv": "a.png,1"} | files).items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(content, "utf-8")
    source(configured("reader", {"data.path": tmp_path}))
    assert message in capsys.readouterr().err


def test_a_workbook_in_a_folder(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Filename", "Text", "Split"])
    for split, number, text in ALL:
        (tmp_path / f"{split}{number}.png").write_bytes(png(split, number))
        book.active.append([f"{split}{number}.png", text, split])
    book.active["B7"].data_type = "s"
    book.active["XFD99999"].number_format = "0"
    book.save(tmp_path / "Meters.xlsx")
    assert opened(tmp_path) == opened(tmp_path / "Meters.xlsx") == EXPECTED


def write_lmdb(folder, split):
    folder.mkdir(parents=True)
    with lmdb.open(str(folder)) as database, database.begin(write=True) as entries:
        entries.put(b"num-samples", b"%d" % len(TEXTS[split]))
        for number, text in enumerate(TEXTS[split]):
            entries.put(b"image-%09d" % (number + 1), png(split, number))
            entries.put(b"label-%09d" % (number + 1), text.encode())
    return folder / "data.mdb"


@pytest.mark.slow
def test_lmdb_sets_open_or_are_named_as_damaged(tmp_path):
    write_lmdb(tmp_path / "training" / "MJ" / "part", "train")
    file = write_lmdb(tmp_path / "evaluation" / "IIIT5k_3000", "test")
    assert opened(tmp_path) == EXPECTED
    whole = file.read_bytes()
    for damaged in (whole[:8192], whole[:8192] + b"\xff" * 4096, whole.replace(b"-sam", b"-Sam")):
        file.write_bytes(damaged)
        with pytest.raises(InputError, match=r"data\.mdb is damaged"):
            opened(file)


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"gt.txt": "a.png\t1", "metadata.csv": "a.png,2"}, r"several .*\(gt.txt, metadata.csv\)"),
        ({"old/gt.txt": "a.png\t1", "new/gt.txt": "a.png\t2"}, "several .*new/gt.txt"),
        ({"gt.txt": "a.png\t1", "big/a.png": "", "small/a.png": ""}, "in both .*big and .*small"),
        ({"a.png": "", "a.txt": "0 0.51 0.48 0.20 0.10"}, "a detector's boxes"),
        ({"a.png": "", "train.txt": "a.png\nb.png"}, "has no labels"),
        ({"a.png": "", "labels.csv": "file,text\na.png,1\nTotal,1"}, "line 3: 'Total' is no image"),
        ({"a.png": "", "notes.txt": "Mine"}, "holds no data"),
    ],
)
def test_an_unclear_folder_says_why(tmp_path, files, message):
    for name, content in files.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(content)
    with pytest.raises(InputError, match=message):
        opened(tmp_path)


@pytest.mark.parametrize("forms", [("NFC", "NFD", "NFC"), ("NFD", "NFC", "NFD")])
def test_each_part_of_a_path_may_spell_its_accents_either_way(tmp_path, forms):
    path = tmp_path.joinpath(*map(unicodedata.normalize, forms, ("Zähler", "é", "ü.png")))
    path.parent.mkdir(parents=True)
    path.write_bytes(png("test", 0))
    (path.parents[1] / "gt.txt").write_text("é/ü.png\t1", "utf-8")
    assert list(opened(path.parents[1])) == [png("test", 0)]


@pytest.fixture
def data(cli):
    def run(*words):
        status, out, err = cli("data", *words, "--json")
        assert status == 0, err
        return json.loads(out)

    return run


@pytest.mark.parametrize(
    ("encoding", "text"), [("gbk", "京A12"), ("cp1251", "МУ 12"), ("shift_jis", "品3")]
)
def test_another_code_page_is_noted_and_a_key_names_it(cli, data, tmp_path, encoding, text):
    (tmp_path / "a.png").write_bytes(png("test", 0))
    (tmp_path / "gt.txt").write_bytes(f"\na.png\t{text}".encode(encoding))
    garbled = text.encode(encoding).decode("cp1252")
    [note] = data(tmp_path)["oddities"]
    assert re.search(f"as windows-1252 .* line 2 reads {garbled!r}.*data.encoding", note)
    found = data(tmp_path, f"--config.data.encoding={encoding}")
    assert (found["encoding"], set(found["alphabet"])) == (encoding, set(text))
    for wrong, message in (("utf-8", "line 2 is not utf-8"), ("utf-9", "a name such as")):
        assert message in cli("data", tmp_path, f"--config.data.encoding={wrong}")[2]


def test_eval_takes_the_keys_of_a_table_and_no_others(cli, workdir, tmp_path):
    (tmp_path / "a.png").write_bytes(png("test", 0))
    (tmp_path / "x.csv").write_bytes("图,号\na.png,京1\na.png,京1".encode("gbk"))
    words = "eval", workdir, f"--data={tmp_path}", f"--results={tmp_path}/r.json"
    assert cli(*words, "--config.data.encoding=gbk", "--config.data.columns=图,号")[0] == 0
    assert [row["label"] for row in json.loads((tmp_path / "r.json").read_text())] == ["京1"]
    assert "drop data.height" in cli(*words, "--config.data.height=64")[2]


def test_data_gives_the_figures_and_names_each_oddity(data, tmp_path):
    for number in range(5):
        Image.fromarray(noise(10 + number, 20 * (1 + number))).save(tmp_path / f"{number}.png")
    os.link(tmp_path / "0.png", tmp_path / "copy.png")
    rows = "0,1.23E+11,train 1,#NAME?,train 1,1,train 2,12,train 2,12,train 3,1\u200e,val"
    rows += " 4,1z,test copy,1,test gone,1,test"
    lines = [row.replace(",", ".png,", 1) for row in rows.split()]
    (tmp_path / "labels.csv").write_text("\n".join(["file,text,split", *lines]), "utf-8")
    oddities = (found := data(tmp_path)).pop("oddities")
    assert found == {
        "config": "reader",
        "layout": "labels.csv",
        "encoding": "utf-8",
        "splits": {"train": 4, "validation": 1, "test": 2},
        "labels": 7,
        "alphabet": "#+.123?AEMNz\u200e",
        "label_lengths": {"min": 1, "median": 2, "max": 8},
        "widths": {"min": 20, "median": 40, "max": 100},
        "heights": {"min": 10, "median": 11, "max": 14},
    }
    patterns = [
        r"spreadsheet.*'1.23E\+11' .*line 2.*'#NAME\?' .*line 3",
        r"Repeated rows: 2.png .*line 6",
        r"two labels: 1.png is '#NAME\?' and '1'",
        r"cannot be used: .*gone.png is missing",
        r"two splits: copy.png \(test\) is 0.png \(train\)",
        r"in validation but not in train",
        r"in test but not in train: 'z' \(4.png\)",
        r"invisible characters: '\\u200e' \(3.png\)",
    ]
    for pattern, oddity in zip(patterns, oddities, strict=True):
        assert re.search(pattern, oddity)


def test_data_tells_captions_from_text_and_knows_svhn(data, folder, scenes, tmp_path):
    assert (data(folder)["config"], data(folder)["oddities"]) == ("reader", [])
    assert data(scenes, "--config=captioner")["labels"] == sum(1 + n % 7 for n in range(60))
    assert data(write_svhn(tmp_path / "svhn", test=3))["splits"]["test"] == 3
    (tmp_path / "a.png").write_bytes(png("test", 0))
    (tmp_path / "a.txt").write_text("A dog runs across a field of grass.")
    assert data(tmp_path / "svhn")["widths"]["max"] == 20
    assert data(tmp_path)["config"] == "captioner"


def test_the_sheet_shows_what_the_model_gets_and_replaces_only_a_sheet(cli, tmp_path):
    Image.new("RGB", (90, 50), "red").save(photo := tmp_path / "a.png")
    (tmp_path / "gt.txt").write_text("a.png\t1")
    size = "--config.data.height=24", "--config.data.width=200"
    for name in ("sheet.jpg", "sheet.jpg", "sheet.png", "sheet.png"):
        assert cli("data", tmp_path, f"--sheet={tmp_path / name}", *size)[0] == 0
    red = (np.asarray(Image.open(tmp_path / "sheet.png")) == (255, 0, 0)).all(-1)
    assert (red.any(1).sum(), red.any(0).sum()) == (24, 200)
    assert cli("data", tmp_path, f"--sheet={photo}")[0] == 2
    assert Image.open(photo).size == (90, 50)


@pytest.mark.slow
def test_train_prints_the_same_summary(cli, tmp_path):
    folder = write_folder(tmp_path / "data", 20)
    summary = cli("data", folder)[1].splitlines()[1:6]
    words = "--config=reader", f"--config.data.path={folder}", "--config.data.alphabet=x"
    assert cli("train", *words, f"--workdir={tmp_path}/run")[1].splitlines()[1:6] == summary
    assert summary[2] == "Sizes: 48 to 48 (median 48) pixels wide, 24 to 24 (median 24) high"


@pytest.mark.slow
@pytest.mark.parametrize(("name", "counts"), [("iiit5k", (2000, 3000)), ("svt", (257, 647))])
def test_real_word_lists_lose_no_row(name, counts):
    open_split = source(configured("reader", {"data.path": (path := shared("words") / name)}))
    train, validation, test = map(open_split, SPLITS)
    assert (train.size + validation.size, test.size) == counts
    lines = {f"{record.name}\t{record.texts[0]}" for record in test.records()}
    assert lines == {x.strip() for x in (path / "test.txt").read_text("utf-8").splitlines()}
