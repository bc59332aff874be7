"""Right-to-left labels are learnt as they are seen, and given back as they are typed."""

import shutil

import bidi
import numpy as np
import pytest
from helpers import tiny_config
from hypothesis import given, settings
from hypothesis import strategies as st

import cond_attention
from cond_attention.reading.decoding.direction import direction_of, to_visual_order

SEEDED = settings(derandomize=True, deadline=None, database=None, max_examples=300)
WORDS = ["שלום", "אב", "مرحبا", "12", "3.50", "١٢٣", "12:30", "אב,"]


@SEEDED
@given(
    st.lists(st.sampled_from(WORDS), max_size=5),
    st.sampled_from(["אב", "אב New York של", "אב 50% של iPhone 15 של"]),
)
def test_the_order_is_unicode_s(words, start):
    text = " ".join([start, *words])
    assert to_visual_order(text) == bidi.get_display(text, base_dir="R")


@SEEDED
@given(st.text("אبab1٢ .:-(\u05b4\u200c"))
def test_what_is_seen_leads_back_to_what_was_typed(text):
    assert to_visual_order(to_visual_order(text)) == text


def test_the_direction_comes_from_the_labels():
    assert direction_of(["OPEN", "été", "שלום"]) == "rtl"
    assert direction_of(["OPEN", "京A12"]) == direction_of(["12ب345", "67ج890"]) == "ltr"
    assert to_visual_order("OPEN 24-7") == "OPEN 24-7"


def test_hebrew_learns_exactly_as_its_mirror_image_does(folder, workdir, tmp_path):
    letters = str.maketrans("bgr", "אבג")  # In the same order, so that the classes are the same.
    data = shutil.copytree(folder, tmp_path / "data")
    rows = [line.split(",") for line in (folder / "labels.csv").read_text().split()[1:]]
    table = "".join(f"{file}\t{text.translate(letters)[::-1]}\n" for file, text in rows)
    (data / "labels.csv").write_text(table, "utf-8")
    ours = cond_attention.train(tiny_config(data), tmp_path / "run")
    plain, files = cond_attention.load(workdir), [folder / file for file, _ in rows[:16]]
    assert ours.evaluate()["sequence_accuracy"] == plain.evaluate()["sequence_accuracy"] > 0.9
    for a, b in zip(ours.predict(files), plain.predict(files), strict=True):
        assert (
            a.text == "".join(token.text for token in a.tokens) == b.text.translate(letters)[::-1]
        )
        assert [x.probability for x in a.tokens] == pytest.approx([p for _, p in b.tokens][::-1])
        np.testing.assert_allclose(a.attention["conv2_1"], b.attention["conv2_1"][::-1], atol=1e-6)
