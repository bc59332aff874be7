"""The bundled captioner."""

import matplotlib.cbook
import numpy as np
import pytest
from helpers import ROOT, needing_hub, noise
from PIL import Image

import cond_attention
from cond_attention.settings.config import flatten
from cond_attention.storage.spec import read_spec

FOLDER = ROOT / "cond_attention" / "bundled" / "captions"


def test_it_is_small_and_is_what_its_config_trains():
    assert 0 < sum(file.stat().st_size for file in FOLDER.iterdir()) <= 25e6
    spec = read_spec(FOLDER)
    ours, wanted = map(flatten, (spec.config, cond_attention.get_config("captions")))
    settled = {"data.split_by", "data.tokens", "encoder.mean", "encoder.std", "model.calibration"}
    assert {key for key in wanted if ours[key] != wanted[key]} == settled
    assert "@" in spec.encoder["source"]


@pytest.mark.hub
@pytest.mark.slow
def test_it_captions_a_photo_and_looks_at_what_it_names():
    with needing_hub():
        model = cond_attention.load("captions")
    portrait = Image.open(matplotlib.cbook.get_sample_data("grace_hopper.jpg", asfileobj=False))
    for side in (0, 1):
        photo = Image.new("RGB", (2 * portrait.width, portrait.height), "white")
        photo.paste(portrait, (side * portrait.width, 0))
        [caption] = model.predict(photo, top=4, diverse=True)
        assert caption.tokens[1].text in ("man", "woman")
        assert np.hsplit(caption.attention["places"][1], 2)[side].sum() > 0.7
        texts, confidences = zip(
            (caption.text, caption.confidence), *caption.alternatives, strict=True
        )
        assert len(set(texts)) == 4
        assert list(confidences) == sorted(confidences, reverse=True)
        assert not {text.split()[-1] for text in texts} & {"a", "with", "is"}


@pytest.mark.hub
@pytest.mark.slow
def test_a_blank_or_noisy_picture_gets_no_caption():
    with needing_hub():
        model = cond_attention.load("captions")
    plain = [np.full((90, 120, 3), level, np.uint8) for level in (0, 128, 255)]
    captions = model.predict([*plain, noise(300, 400)])
    assert [caption.text for caption in captions] == [""] * 4
    assert captions[0].draw().getpixel((20, 100)) == (0, 0, 0)
