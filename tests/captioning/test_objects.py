"""Invented objects, on cases that were worked out by hand."""

import pytest

from cond_attention.captioning.metrics.objects import objects_in
from cond_attention.captioning.metrics.scores import caption_scores

pytestmark = pytest.mark.usefixtures("without_meteor")


@pytest.mark.parametrize(
    ("text", "objects"),
    [
        ("two women eat hot dogs", {"person", "hot dog"}),
        ("a puppy and a teddy bear on benches", {"dog", "teddy bear", "bench"}),
        ("a baby elephant beside a passenger train", {"elephant", "train"}),
        ("a baby asleep", {"person"}),
        ("a quiet lake", set()),
    ],
)
def test_the_objects_that_a_caption_names(text, objects):
    assert objects_in(text.split()) == objects


def test_an_object_is_invented_if_no_reference_names_it():
    scores = caption_scores(
        ["A man with a dog.", "a cat on a bed", "a boy", "a lake"],
        [["a puppy", "a dog runs"], ["a kitten", "a bed"], ["a person"], ["a boat"]],
    )
    assert scores["invented_objects"] == pytest.approx(1 / 5)
    assert scores["captions_with_invented_objects"] == pytest.approx(1 / 4)
    assert scores["invented_people"] == pytest.approx(1 / 3)


def test_references_that_name_no_object_give_no_such_score():
    assert "invented_objects" not in caption_scores(["ein hund"], [["ein hund rennt"]])
