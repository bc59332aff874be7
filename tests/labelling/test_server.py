"""The command `label`, through HTTP."""

import contextlib
import csv
import shutil
import time

import pytest
import requests
from helpers import TINY, flags, listening, write_folder, written

import cond_attention

pytestmark = pytest.mark.slow
QUICK = flags(TINY | {"train.steps": 60, "optimizer.learning_rate": 0.005})


@pytest.fixture
def images(tmp_path):
    return write_folder(tmp_path / "images", 60, seed=1)


@pytest.fixture
def truth(images):
    """The right labels, which are taken out of the folder."""
    labels = stored(images)
    (images / "labels.csv").unlink()
    return labels


def stored(images):
    with open(images / "labels.csv", newline="") as file:
        return {row["file"]: row["text"] for row in csv.DictReader(file)}


class Tab:
    """Makes the calls that the page does."""

    def __init__(self, url, name="one"):
        self.url, self.name = url, name

    def call(self, route, **request):
        return requests.post(f"{self.url}label/{route}", json=request, timeout=120).json()

    def next(self, taken=()):
        return self.call("next", tab=self.name, taken=list(taken))["item"]

    def save(self, item, text):
        entries = [item["entries"][0] | {"text": text}]
        return self.call("save", name=item["name"], entries=entries, shown=item["shown"])

    def wait_for(self, condition):
        for _ in range(1200):
            if condition(status := self.call("status")):
                return status
            assert not status["problem"]
            time.sleep(0.2)
        raise TimeoutError(status)


@contextlib.contextmanager
def labelling(images, model, *more):
    workdir = f"--workdir={images.parent / 'tuned'}"
    with listening("label", images, f"--model={model}", workdir, *more) as (url, process):
        yield Tab(url), process


def test_only_confirmed_labels_are_stored_and_they_survive_a_kill(images, truth, workdir, cli):
    with labelling(images, workdir, "--tune-every=0") as (tab, process):
        first = tab.next()
        second = tab.next([first["name"]])
        assert first["entries"][0]["text"] == truth[first["name"]]
        assert not (images / "labels.csv").exists()
        tab.save(second, "007")
        status, _, err = cli("label", images, "--port=0")
        assert (status, "Another `label` is open" in err) == (2, True)
        process.kill()
    assert stored(images) == {second["name"]: "007"}
    with labelling(images, workdir, "--tune-every=0") as (tab, _):
        offered = []
        while item := tab.next(offered):
            offered.append(item["name"])
    assert sorted(offered) == sorted(truth.keys() - {second["name"]})


def test_two_tabs_and_strangers(images, truth, workdir):
    shutil.copy(images / "0.png", images.parent / "outside.png")
    (images / "link.png").symlink_to(images.parent / "outside.png")
    with labelling(images, workdir, "--tune-every=0") as (one, _):
        two = Tab(one.url, "two")
        item = one.next()
        assert two.next()["name"] != item["name"]
        one.save(item, "first")
        conflict = two.save(item, "second")
        assert ("first" in conflict["conflict"], stored(images)) == (True, {item["name"]: "first"})
        two.save(item | {"shown": conflict["shown"]}, "second")
        assert stored(images) == {item["name"]: "second"}

        for name in (
            "../outside.png",
            str(images.parent / "outside.png"),
            "link.png",
            "labels.csv",
        ):
            assert "is not an image in" in one.call("item", name=name)["error"]
        assert "malformed" in one.call("save", name=item["name"])["error"]
        for headers in ({"Origin": "http://other.test"}, {"Host": "other.test"}):
            response = requests.post(f"{one.url}label/status", "{}", headers=headers, timeout=60)
            assert response.status_code in (400, 403, 421)


def test_it_tunes_a_model_that_other_commands_accept(images, truth, workdir):
    """The user's labels have each "r" as an "x", which the first model has never seen."""
    truth = {name: text.replace("r", "x") for name, text in truth.items()}
    with labelling(images, workdir, "--tune-every=45", *QUICK) as (tab, _):
        for _ in range(45):
            item = tab.next()
            tab.save(item, truth[item["name"]])
        status = tab.wait_for(lambda status: status["models"] == 2)
        assert "before tuning and 100.00% after" in status["scores"]
        assert "is 100.00% before" not in status["scores"]
        name = next(name for name in truth.keys() - stored(images).keys() if "x" in truth[name])
        assert tab.call("item", name=name)["item"]["entries"][0]["text"] == truth[name]
    assert len(stored(images)) == 45
    model = cond_attention.load(images.parent / "tuned")
    assert model.evaluate(images)["sequence_accuracy"] == 1


def test_the_button_tunes_the_default_model(tmp_path):
    """The labels are in capitals, so `text` has none right before it is tuned."""
    words = "river", "garden", "bridge", "market", "museum", "station"
    labels = {f"{x}{i}.png": f"{x} {i}" for x in words for i in range(5)}
    for name, text in labels.items():
        written(text).save(tmp_path / name)
    rows = [f"{name},{text.upper()}\n" for name, text in labels.items()]
    (tmp_path / "labels.csv").write_text("".join(["file,text\n", *rows]))
    settings = "--tune-every=0", f"--workdir={tmp_path / '.tuned'}", "--config.train.steps=2"
    with listening("label", tmp_path, *settings) as (url, _):
        tab = Tab(url)
        assert tab.call("tune")["job"]["checks"] is False
        status = tab.wait_for(lambda status: not status["job"])
        assert (status["problem"], status["model"]) == ("", str(tmp_path / ".tuned"))
        assert "is 0.00% before tuning" in status["scores"]


def test_wrong_labels_are_offered_first(images, workdir):
    labels = stored(images)
    wrong = {name: "rg"[text[0] == "r"] + text[1:] for name, text in list(labels.items())[7::20]}
    rows = [f"{name},{text}\n" for name, text in (labels | wrong).items()]
    (images / "labels.csv").write_text("".join(["file,text\n", *rows]))
    with labelling(images, workdir, *QUICK) as (tab, _):
        tab.wait_for(lambda status: status["job"])
        tab.wait_for(lambda status: not (status["job"] and status["job"]["checks"]))
        offered = []
        for _ in wrong:
            offered.append((item := tab.next(offered))["name"])
            assert item["is_suspect"]
    assert (set(offered), stored(images)) == (set(wrong), labels | wrong)
