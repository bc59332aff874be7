import csv
import datetime
import io
import json

import openpyxl
import pytest
from helpers import mutated
from hypothesis import given, settings
from hypothesis import strategies as st

from cond_attention import InputError
from cond_attention.data.labels.columns import Columns
from cond_attention.data.labels.label_table import read_table
from cond_attention.data.pixels.crops import Box

CLEAN = 'file,text\nsub/a é.png,007\nb.png,"1,5"\nc.png,=Ä<b>$x$\n'
ROWS = [("sub/a é.png", "007"), ("b.png", "1,5"), ("c.png", "=Ä<b>$x$")]


def parse(folder, content, name="labels.csv", *options):
    (path := folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return read_table(path, *options)


def pairs(rows):
    return [(row.file, row.text) for row in rows]


def workbook(rows):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    for cell in (cell for row in book.active.rows for cell in row if cell.data_type in "fe"):
        cell.data_type = "s"
    book.save(file := io.BytesIO())
    return file.getvalue()


def delimited(rows, **dialect):
    csv.writer(content := io.StringIO(), **dialect).writerows(rows)
    return content.getvalue()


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
        f"```csv\n{CLEAN}```\n",
        "| file | text |\n|:--|---|\n| sub/a é.png | 007 |\n| b.png | 1,5 |\n| c.png | =Ä<b>$x$ |",
        CLEAN + "\x1a",
        CLEAN.replace("\nb", "\n\ufefffile,text\nb"),
        CLEAN.replace("file,text", "filename,words").replace('"', ""),
        CLEAN.replace("file,text\n", ""),
        "My labels\n\nsub/a é.png\t007\r\nb.png\t1,5\r\nc.png\t=Ä<b>$x$",
        "sub/a é.png 007\nb.png 1,5\nc.png  =Ä<b>$x$\n",
        'sub/a é.png, "007"\nb.png, "1,5"\nc.png, "=Ä<b>$x$"\n',
        CLEAN.replace(",", "\t").replace("1\t5", "1,5"),
    ],
)
def test_tables_as_people_save_them(tmp_path, content):
    assert [(row.file, row.text) for row in parse(tmp_path, content)] == ROWS


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "empty header"),
        ("Title\nname;Plate\na.png;1\n", "only 'name', 'Plate'.*data.columns"),
        ("image,label,caption\na.png,1,2\n", "'label' or 'caption'.*data.columns"),
        ("file,plate,comment\na.png,1,2\n", "no column 'text'"),
        ("a.png\t1\t2\n", "line 1: more cells"),
        ('file,text\na.png,"I\nb.png,DID\nc.png,IT"\n', "line 2: check the quotation"),
        ("file,text\na,1\n".encode("utf-16-le"), "data.encoding"),
        ("file,text,left,top,width,height\na,1,1,1,1.200,9\n", "line 2: .*four plain numbers"),
        ("file,text,left,top,width,height\na,1,.5,.5,.2,.1\n", "line 2: .*in pixels"),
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
    assert [row[:4] for row in rows] == [
        ("a", "1", "validation", Box(-1, 2.5, 3.5, 4)),
        ("b", "2", "", None),
    ]
    [row] = parse(tmp_path, "file,text,left,top,width,height\na,1,1.200,2.000,30.125,40.000")
    assert row.box == Box(1.2, 2, 30.125, 40)


@pytest.mark.parametrize("header", ["", "file\ttext\n", "image_name| comment_number| comment\n"])
@pytest.mark.parametrize("texts", [['"I', "DID", 'IT"'], ['"HI"'], ['5"', '"a, b"'], ['"', '"']])
def test_quotation_marks_in_a_list_are_text(tmp_path, header, texts):
    rows, gap = [(f"{i}.png", x) for i, x in enumerate(texts)], "| 0| " if "|" in header else "\t"
    assert pairs(parse(tmp_path, header + "\n".join(map(gap.join, rows)))) == rows


def test_mjsynth_s_word_is_in_the_file_s_name(tmp_path):
    assert parse(tmp_path, "./24/1/115_Lube_45484.jpg 45484")[0].text == "Lube"


def test_a_key_names_the_columns(tmp_path):
    table = "id,Foto,Kennzeichen,text,Teil\n1,a.png,AB 12,x,val\n"
    [row] = parse(tmp_path, table, "a.csv", Columns("foto, kennzeichen,TEIL"))
    assert row[:3] == ("a.png", "AB 12", "validation")
    with pytest.raises(InputError, match="no column 'kenzeichen', only 'id', 'Foto'"):
        parse(tmp_path, table, "a.csv", Columns("foto,kenzeichen"))
    assert pairs(parse(tmp_path, CLEAN, "a.csv", Columns("foto,nummer", optional=True))) == ROWS


def test_a_workbook_gives_what_it_shows_or_says_that_it_may_not(tmp_path, capsys):
    book = openpyxl.Workbook()
    book.active.title = "Notes"
    for name, value in (("Train", 713), ("Test", datetime.date(2024, 1, 2))):
        sheet = book.create_sheet(name)
        for row in (["Meters"], [], ["File", "Text"], ["a.png", 7], ["b.png", value]):
            sheet.append(row)
        sheet["B4"].number_format = "000"
    book.save(path := tmp_path / "a.xlsx")
    rows = [row[:3] for row in read_table(path)]
    assert rows[:3] == [
        ("a.png", "007", "train"),
        ("b.png", "713", "train"),
        ("a.png", "007", "test"),
    ]
    err = capsys.readouterr().err
    assert "line 5: '713' is a number or date" in err
    assert "line 5: '2024-01-02" in err
    book["Test"].title = "March"
    book.save(path)
    with pytest.raises(InputError, match="sheets Train, March"):
        read_table(path)


def test_json_lines_keep_numbers_as_written_and_give_a_row_for_each_caption(tmp_path):
    lines = (
        '{"file_name": "a", "text": 1.50, "tags": [1, 2]}\n\n{"text": [0, "y"], "file_name": "b"}'
    )
    assert pairs(parse(tmp_path, lines, "a.jsonl")) == [("a", "1.50"), ("b", "0"), ("b", "y")]
    with pytest.raises(InputError, match="line 4 is no JSON object"):
        parse(tmp_path, lines + "\n[1]", "a.jsonl")


HEADER = ("file", "text")
WRITERS = {
    "comma.csv": lambda rows: delimited([HEADER, *rows]),
    "semicolon.csv": lambda rows: delimited([HEADER, *rows], delimiter=";"),
    "all quoted.tsv": lambda rows: delimited([HEADER, *rows], delimiter="\t", quoting=1),
    "tab.tsv": lambda rows: delimited([HEADER, *rows], delimiter="\t"),
    "gt.txt": lambda rows: "\n".join(map("\t".join, rows)),
    "spaces.txt": lambda rows: "\r\n".join(map(" ".join, rows)),
    "easy_ocr.csv": lambda rows: "\n".join(map(",".join, [("filename", "words"), *rows])),
    "metadata.jsonl": lambda rows: "\n".join(
        json.dumps({"file_name": file, "text": text}, ensure_ascii=False) for file, text in rows
    ),
    "labels.xlsx": lambda rows: workbook([HEADER, *rows]),
}
UNQUOTED = ("gt.txt", "spaces.txt", "easy_ocr.csv")
SEEDED = settings(derandomize=True, deadline=None, database=None, max_examples=60)


@pytest.mark.parametrize("name", WRITERS)
@SEEDED
@given(st.data(), st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]))
def test_whatever_is_written_reads_back_equal(tmp_path_factory, name, data, encoding):
    letters = "a0,;|\"' é€=#" + ("" if name in UNQUOTED else "\n" if "tab" in name else "\t\n")
    texts = st.text(letters, min_size=1, max_size=8).map(str.strip).filter(bool)
    # A list in which a spreadsheet could have put every quotation mark is taken as one of its.
    texts = texts.filter(lambda x: not (name in UNQUOTED and x[0] == x[-1] == '"'))
    texts = texts.filter(lambda x: " \n" not in x)
    rows = [(f"a {i}.png", x) for i, x in enumerate(data.draw(st.lists(texts, min_size=1)))]
    rows = [("first.png", "1"), *rows]  # It shows the delimiter.
    content = WRITERS[name](rows)
    content = content.encode(encoding) if isinstance(content, str) else content
    assert pairs(parse(tmp_path_factory.getbasetemp(), content, name)) == rows


@pytest.mark.parametrize("name", WRITERS)
def test_mutated_bytes_give_rows_or_a_refusal(tmp_path, name):
    whole, outcomes = WRITERS[name]([*ROWS, ("d.png", 'a "b"')]), set()
    whole = whole.encode() if isinstance(whole, str) else whole
    for seed in range(60 if name.endswith("xlsx") else 400):
        try:
            outcomes |= {type(row.text) for row in parse(tmp_path, mutated(whole, seed), name)}
        except InputError:
            outcomes.add(InputError)
    assert outcomes == {str, InputError}
