"""Which split an image is in, and that a score never counts a training image in silence."""

import json
import shutil

import pytest
from helpers import ROOT, configured, source, tiny_config, tiny_flags, write_folder
from PIL import Image

import cond_attention
from cond_attention import InputError
from cond_attention.data.records import SPLITS, Record
from cond_attention.data.splits import assign_splits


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


def rearranged(folder, target, rename, resave=False):
    """A copy with each image at another path, and a table that follows."""
    lines = ["file,text"]
    for name, text in (row.split(",") for row in (folder / "labels.csv").read_text().split()[1:]):
        (new := target / rename(name)).parent.mkdir(parents=True, exist_ok=True)
        if resave:
            Image.open(folder / name).save(new, compress_level=1)
        else:
            shutil.copy(folder / name, new)
        lines.append(f"{rename(name)},{text}")
    (target / "labels.csv").write_text("\n".join(lines))
    return target


def files_by_split(path, **changes):
    open_split = source(configured("reader", {"data.path": path} | changes))
    return {name: sorted(x.encoded() for x in open_split(name).records()) for name in SPLITS}


@pytest.mark.parametrize(
    "rename", ["images/{}".format, lambda name: f"{name[0]}/new_{name}", "{}/same.png".format]
)
def test_a_moved_or_renamed_image_keeps_its_split(folder, workdir, tmp_path, rename, capsys):
    copy, model = rearranged(folder, tmp_path, rename), cond_attention.load(workdir)
    assert files_by_split(copy) == files_by_split(folder)
    assert model.evaluate(copy) == model.evaluate()
    assert "trained on" not in capsys.readouterr().err


def test_copies_of_an_image_share_a_split_unless_there_is_nothing_else(tmp_path):
    folder = write_folder(tmp_path / "a", 40)
    with (folder / "labels.csv").open("a") as table:
        for number in range(40):
            table.write(f"{shutil.copy(folder / f'{number}.png', folder / f'b{number}.png')},r\n")
    assert all(len(files) == 2 * len(set(files)) for files in files_by_split(folder).values())
    for number in range(1, 80):
        shutil.copy(folder / "0.png", folder / f"{'b' * (number // 40)}{number % 40}.png")
    assert [len(files) for files in files_by_split(folder).values()] == [78, 1, 1]


@pytest.mark.parametrize("rename", [str, lambda name: name.replace("png", "bmp")])
def test_images_saved_anew_are_not_scored_in_silence(cli, folder, workdir, tmp_path, rename):
    status, _, err = cli("eval", workdir, f"--data={rearranged(folder, tmp_path, rename, True)}")
    assert (status, "test images were trained on" in err) == (0, True)


def test_a_few_training_images_among_new_ones_are_counted(folder, workdir, tmp_path, capsys):
    new = write_folder(tmp_path / "new", 20, seed=5)
    for number, content in enumerate(files_by_split(folder)["train"][:3]):
        (new / f"{number}.png").write_bytes(content)
    cond_attention.load(workdir).evaluate(new)
    assert "Warning: 3 of the 20 test images were trained on" in capsys.readouterr().err


@pytest.mark.slow
def test_a_run_from_before_the_key_keeps_its_split_and_warns_of_a_move(cli, folder, tmp_path):
    changes, run = {"train.steps": 2, "data.split_by": "path"}, tmp_path / "run"
    scores = cond_attention.train(tiny_config(folder, **changes), run).evaluate()
    stored = json.loads((run / "config.json").read_text())
    released = json.loads((ROOT / "tests/stored/v1-ec4177a/reader_workdir/config.json").read_text())
    stored["config"]["data"] = {k: stored["config"]["data"][k] for k in released["config"]["data"]}
    (run / "config.json").write_text(
        json.dumps({key: stored[key] for key in released.keys() & stored})
    )
    assert cond_attention.load(run).evaluate() == scores

    def resume(data, steps):
        return cli("train", *tiny_flags(data, **{"train.steps": steps}), f"--workdir={run}")

    moved = rearranged(folder, tmp_path / "moved", "images/{}".format)
    assert "were trained on" in cli("eval", run, f"--data={moved}")[2]
    status, out, err = resume(folder, 3)
    assert (status, "Resuming" in out, "changed" in err, "trained on" in err) == (
        0,
        True,
        False,
        False,
    )
    assert "were trained on" in resume(moved, 4)[2]
    assert "were trained on" in cli("eval", run)[2]
