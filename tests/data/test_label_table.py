import csv
import io

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cond_attention import InputError
from cond_attention.data.crops import Box
from cond_attention.data.label_table import Row, read_table
from cond_attention.data.records import Record
from cond_attention.data.splits import assign_splits

CLEAN = 'file,text\nsub/a é.png,007\nb.png,"1,5"\nc.png,=Ä<b>$x$\n'
ROWS = [("sub/a é.png", "007"), ("b.png", "1,5"), ("c.png", "=Ä<b>$x$")]


def parse(folder, content):
    path = folder / "labels.csv"
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return read_table(path)


@pytest.mark.parametrize(
    "content",
    [
        *[CLEAN.encode(encoding) for encoding in ("utf-8", "utf-8-sig", "utf-16", "cp1252")],
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("\n", "\n\n,\n"),
        CLEAN.replace("\n", " \n"),
        CLEAN.replace("/", "\\"),
        CLEAN.replace("Ä", "A\u0308"),
        'Meter "readings, 2024\n\n' + CLEAN,
        "sep=;\nfile;text\nsub/a é.png;007\nb.png;1,5\nc.png;=Ä<b>$x$",
        " TEXT \tnote\tFile\n007\t\tsub/a é.png\n1,5\tx\tb.png\n=Ä<b>$x$\t\tc.png\t\n",
    ],
)
def test_tables_as_people_save_them(tmp_path, content):
    assert [(row.file, row.text) for row in parse(tmp_path, content)] == ROWS


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "header"),
        ("name,label\na.png,1\n", "'file' and 'text'"),
        ("file,text\n", "no rows"),
        ("file,text,text\na,1,2\n", "two columns named 'text'"),
        ("file,text\na,1\nb,1,5\n", "line 3: more cells"),
        ('file,text\na,"1\nb,2\n', "line 2: check the quotation"),
        ("file,text\n,1\n", "line 2: the 'file' cell is empty"),
        ("file,text,split\na,1,tset\n", "did you mean 'test'"),
        ("file,text,left,top,width\na,1,1,1,1\n", "no 'height'"),
        ("file;text;left;top;width;height\na;1;1,234;1;1;1\n", "four plain numbers"),
        ("file,text,left,top,width,height\na,1,nan,1,1,1\n", "four plain numbers"),
    ],
)
def test_ambiguous_tables_name_the_cause(tmp_path, content, message):
    with pytest.raises(InputError, match=message):
        parse(tmp_path, content)


def test_invisible_characters_do_not_enter_the_alphabet(tmp_path):
    assert parse(tmp_path, "file,text\na,AB\u00a012\0\n")[0].text == "AB 12"


def test_splits_and_boxes(tmp_path):
    rows = parse(
        tmp_path, "file;text;split;left;top;width;height\na;1;Val;-1;2,5;3.5;4\nb;2;;;;;\n"
    )
    assert rows == [
        Row("a", "1", "validation", Box(-1, 2.5, 3.5, 4)),
        Row("b", "2", "", None),
    ]


@settings(derandomize=True, deadline=None, database=None)
@given(
    st.lists(st.text("a0,;\t\"' é€=", min_size=1).map(str.strip).filter(bool), min_size=1),
    st.sampled_from(",;\t"),
    st.sampled_from(["utf-8", "utf-16", "cp1252"]),
)
def test_what_the_csv_module_writes_comes_back(tmp_path_factory, texts, delimiter, encoding):
    content = io.StringIO()
    csv.writer(content, delimiter=delimiter).writerows([("file", "text"), *enumerate(texts)])
    rows = parse(tmp_path_factory.getbasetemp(), content.getvalue().encode(encoding))
    assert [row.text for row in rows] == texts


def splits(count, given=lambda i: ""):
    listing = [(given(i), Record(f"{i}.png", ("1",), None, f"{i}.png")) for i in range(count)]
    return assign_splits(listing, 0.1, 0.2)


def test_a_file_keeps_its_split_as_the_table_grows():
    assert splits(500).items() <= splits(3000).items()
    values = list(splits(3000).values())
    assert values.count("validation") == pytest.approx(300, abs=50)
    assert values.count("test") == pytest.approx(600, abs=70)


def test_a_tiny_table_has_every_split():
    assert sorted(splits(3).values()) == ["test", "train", "validation"]


def test_given_splits_are_kept_and_validation_comes_out_of_training():
    result = list(splits(200, lambda i: "test" if i < 50 else "train").values())
    assert set(result[:50]) == {"test"}
    assert set(result[50:]) == {"train", "validation"}
    assert set(splits(200, lambda i: "train").values()) == {"train", "validation"}


def test_a_file_in_two_splits_is_refused():
    first, second = (Record(name, ("1",), None, name) for name in ("a.png", "./a.png"))
    with pytest.raises(InputError, match=r"a\.png is listed in two splits"):
        assign_splits([("train", first), ("test", second)], 0.1, 0.1)
