"""The output of `predict`, as a table of labels."""

import json

import pytest
from helpers import configured, source, written

from cond_attention.data.labels.label_table import read_table
from cond_attention.errors import InputError

PLAIN = (
    'a.png\t007\t0.998\na.png\t001\t1e-05\nb.png\t12\t0.2\trejected\nc.png\t"a",\\nb\t1\n'
    "d.png\t\t0.97\ne.tif#page=1\tfirst\t0.9\ne.tif#page=2\tsecond\t0.9\n"
)
WANTED = [("a.png", "007"), ("c.png", '"a",\nb'), ("d.png", ""), ("e.tif", "first")]


def test_plain_output_gives_each_image_s_best_accepted_answer(tmp_path):
    (tmp_path / "out.txt").write_text(PLAIN)
    assert [row[:2] for row in read_table(tmp_path / "out.txt")] == WANTED


def test_it_may_have_been_saved_by_a_spreadsheet(tmp_path):
    (tmp_path / "out.csv").write_text("a.png;A1;0,998;\nb.png;B2;0,2;rejected\nc.png;C3;1E+00;\n")
    assert [row.text for row in read_table(tmp_path / "out.csv")] == ["A1", "C3"]


@pytest.mark.parametrize("separators", [None, (",", ":")], ids=["as printed", "through jq"])
def test_json_output_gives_the_regions_with_their_boxes(tmp_path, separators):
    regions = [{"text": "a", "box": [5, 6, 20, 9]}, {"text": "b", "box": [5, 20, 20, 9]}]
    answers = [
        {"file": "a.png", "text": "a\nb", "confidence": 0.9, "regions": regions},
        {
            "file": "b.png",
            "text": "007",
            "confidence": 0.9,
            "regions": [{"text": "007", "box": [0, 0, 9, 9]}],
        },
        {"file": "c.png", "text": "x", "confidence": 0.1, "accepted": False},
    ]
    lines = (json.dumps(answer, separators=separators) for answer in answers)
    (tmp_path / "out.json").write_text("\n".join(lines))
    assert [(row.file, row.text, row.box) for row in read_table(tmp_path / "out.json")] == [
        ("a.png", "a", (5, 6, 20, 9)),
        ("a.png", "b", (5, 20, 20, 9)),
        ("b.png", "007", None),
    ]


def test_only_rejected_answers_are_an_error(tmp_path):
    (tmp_path / "out.tsv").write_text("a.png\t1\t0.1\trejected\n")
    with pytest.raises(InputError, match="only rejected answers"):
        read_table(tmp_path / "out.tsv")


@pytest.mark.slow
@pytest.mark.parametrize(("file", "flags"), [("out.tsv", ["--top=2"]), ("out.json", ["--json"])])
def test_what_predict_prints_opens_as_data(file, flags, tmp_path, cli, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "images").mkdir()
    for text in ("007", "Bakery"):
        written(text).save(f"images/{text}.png")
    (tmp_path / file).write_text(cli("predict", "text", "images", *flags)[1])
    settings = {"data.path": file, "data.validation_share": 0, "data.test_share": 0}
    records = source(configured("reader", settings))("train").records()
    assert [(x.name, *x.texts) for x in records] == [
        (f"images/{x}.png", x) for x in ("007", "Bakery")
    ]
