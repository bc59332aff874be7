"""Captions in other scripts than English's."""

import json

import numpy as np
import pytest
from helpers import TINY_CAPTIONS, blocks, configured
from pycocoevalcap.bleu.bleu import Bleu
from pycocoevalcap.cider.cider import Cider

import cond_attention
from cond_attention.captioning.metrics.scripts import choose_token_unit, tokens_of

pytestmark = pytest.mark.usefixtures("without_meteor")


@pytest.mark.parametrize(
    ("caption", "unit", "tokens"),
    [
        ("一只狗，在「草地」上跑。", "characters", "一 只 狗 在 草 地 上 跑"),
        ("3匹の犬がＴシャツをOK！", "characters", "3 匹 の 犬 が ｔ シ ャ ツ を ok"),
        ("สุนัขวิ่ง", "characters", "สุ นั ข วิ่ ง"),
        ("黑狗， 跑", "characters", "黑 狗 跑"),
        ("黑狗奔跑 草地上", "characters", "黑 狗 奔 跑 草 地 上"),
        ("\u200fسگ در\u200e", "words", "سگ در"),
        ("一只 狗 在 跑 。", "words", "一只 狗 在 跑"),
        ("개가 풀밭에서 달린다.", "words", "개가 풀밭에서 달린다"),
        ("एक कुत्ता दौड़ता है।", "words", "एक कुत्ता दौड़ता है"),
        ("سگ\u200cها، در پارک؟", "words", "سگ\u200cها در پارک"),
        ("ශ්\u200dරී ලංකා", "words", "ශ්\u200dරී ලංකා"),
    ],
)
def test_a_caption_is_split_by_its_script(caption, unit, tokens):
    assert choose_token_unit([caption]) == unit
    assert tokens_of(caption, unit) == tokens.split()


def test_earlier_runs_and_english_with_a_stray_word_keep_their_tokens():
    assert tokens_of("سگ\u200cها है।", "english") == ["سگ", "\u200c", "ها", "है", "।"]
    assert choose_token_unit(["A sign that says 日本語 in red"]) == "words"
    assert choose_token_unit(["一只 狗 在 跑"], ["一只"]) == "words"
    assert choose_token_unit(["一只 狗 在 跑"], ["一只狗在草地上跑"]) == "characters"


@pytest.mark.parametrize(("gap", "said"), [("", "by characters"), (" ", "by those words")])
def test_chinese_scores_as_pycocoevalcap_does_once_spaced(cli, tmp_path, gap, said):
    rng, words = np.random.default_rng(0), ["一只", "狗", "在", "草地", "上", "奔跑", "孩子"]
    texts = [[gap.join(rng.choice(words, 8)) for _ in range(4)] for _ in range(9)]
    for name, part in (("ours", slice(1)), ("theirs", slice(1, None))):
        entries = [
            {"image_id": i, "caption": f"{x}。"} for i, own in enumerate(texts) for x in own[part]
        ]
        (tmp_path / name).write_text(json.dumps(entries))
    _, out, err = cli("score", tmp_path / "ours", tmp_path / "theirs", "--json")
    spaced = [[x if gap else " ".join(x) for x in own] for own in texts]
    both = dict(enumerate(x[1:] for x in spaced)), dict(enumerate(x[:1] for x in spaced))
    expected = Bleu().compute_score(*both, verbose=0)[0][3], Cider().compute_score(*both)[0]
    assert (json.loads(out)["Bleu_4"], json.loads(out)["CIDEr"]) == pytest.approx(expected)
    assert said in err


@pytest.mark.slow
def test_a_captioner_learns_chinese_by_characters_and_writes_no_spaces(tmp_path, capsys):
    rng, captions = np.random.default_rng(0), {"r": "两个红色的大方块", "b": "两个蓝色的大方块"}
    for number, letter in enumerate("rb" * 20):
        blocks(letter * 2, rng).save(tmp_path / f"{number}.png")
        (tmp_path / f"{number}.txt").write_text(captions[letter] + "。", "utf-8")
    config = configured("captioner", TINY_CAPTIONS | {"data.path": tmp_path})
    model = cond_attention.train(config, tmp_path / "run")
    assert "learnt by characters" in capsys.readouterr().err
    assert [x.text for x in model.predict([tmp_path / "0.png", tmp_path / "1.png"])] == [
        *captions.values()
    ]
    assert model.evaluate()["Bleu_4"] == pytest.approx(1)
