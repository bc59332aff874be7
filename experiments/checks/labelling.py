"""Measures `cond-attention label`, by playing its user from the true labels of a training split.

    python -m experiments.checks.labelling keystrokes DATA [--count=N]
    python -m experiments.checks.labelling wrong-labels DATA [--seed=N]

The user works in real time, so a tuned model helps only once this machine has trained it.
"""

import argparse
import csv
import string
import tempfile
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from random import Random

from rapidfuzz.distance import Levenshtein

import cond_attention
from cond_attention.labelling.conventions import Conventions
from cond_attention.labelling.entries import Entry
from cond_attention.labelling.folder import STATE_FOLDER
from cond_attention.labelling.labeller import Labeller, Settings
from cond_attention.labelling.proposals import Proposer
from cond_attention.runtime.console import say
from cond_attention.runtime.process import tune_for_jax
from cond_attention.tasks import task_for

_SECONDS_TO_LOOK, _SECONDS_PER_KEY = 2.0, 0.3  # The pace of a quick and careful user.
_CORRUPTED_SHARE, _REVIEWED_SHARE = 0.05, 0.1


def keystrokes(proposals: Sequence[str], label: str) -> int:
    """Returns the fewest keys that confirm a label, by choosing, typing over or editing.

    The first proposal is selected, so typing replaces it. Each press of ↓ takes the next one.
    """
    edits = (
        presses + min(_edit_keys(text, label), _edit_keys(text[::-1], label[::-1]))
        for presses, text in enumerate(proposals)
    )
    return min(len(label), *edits) + 1


def _edit_keys(text: str, label: str) -> int:
    """Counts Home, an arrow for each character that is passed, and the deletions and typing."""
    changes = [x for x in Levenshtein.opcodes(text, label) if x.tag != "equal"]
    return (
        changes[-1].src_end + 1 + sum(x.dest_end - x.dest_start for x in changes) if changes else 0
    )


def _copy_images(data: Path, folder: Path, count: int | None) -> dict[str, str]:
    """Writes the training split's crops to a folder, and returns the label of each file."""
    config = cond_attention.get_config("reader")
    config.data.update(path=str(data), validation_share=0.0)
    records = [x for x in task_for(config).source().open("train").records() if x.texts[0]]
    (folder / STATE_FOLDER).mkdir(parents=True)
    labels = {}
    for number, record in enumerate(Random(0).sample(records, count or len(records))):
        record.picture("line").save(folder / f"{number}.png")
        labels[f"{number}.png"] = record.texts[0]
    return labels


def _offered(labeller: Labeller) -> Iterator[str]:
    """Yields the images in the order in which a page gets them. It fetches two in advance."""
    ahead: list[str] = []
    while True:
        while len(ahead) < 3 and (name := labeller.next_name(ahead)):
            ahead.append(name)
        if not ahead:
            return
        yield ahead[0]
        del ahead[0]


def count_keystrokes(labeller: Labeller, labels: dict[str, str]) -> None:
    fixed = Proposer(cond_attention.load("text"), whole_images=False)
    totals = {"Typing everything": sum(len(label) + 1 for label in labels.values())}
    totals["Proposals that never improve"] = sum(
        keystrokes(fixed.proposal(labeller.folder.image(name), None, Conventions())["texts"], label)
        for name, label in labels.items()
    )
    start, keys = time.monotonic(), []
    with labeller.working():
        for name in _offered(labeller):
            [entry] = labeller.item(name)["entries"]
            keys.append(keystrokes(entry["proposal"]["texts"], labels[name]))
            time.sleep(_SECONDS_TO_LOOK + _SECONDS_PER_KEY * keys[-1])
            labeller.save(name, (Entry(labels[name]),), [None], ())
            status = labeller.status()
            if status["problem"]:
                raise SystemExit(status["problem"])
            if len(keys) % 50 == 0:
                rounds = status["models"] - 1
                say(f"{len(keys)} labels, {rounds} rounds: {sum(keys[-50:]) / 50:.1f} keys each")
    say(f"{len(keys)} labels took {(time.monotonic() - start) / 60:.0f} minutes.")
    for way, total in (totals | {"label": sum(keys)}).items():
        say(f"{way}: {total:,} keystrokes, {1 - total / totals['Typing everything']:.1%} fewer")


def _write_corrupted(folder: Path, labels: dict[str, str], rng: Random) -> set[str]:
    """Writes labels.csv with one character replaced in some labels, and returns their files."""
    wrong = {}
    for name in rng.sample(sorted(labels), round(_CORRUPTED_SHARE * len(labels))):
        text = labels[name]
        index = rng.randrange(len(text))
        other = rng.choice((string.ascii_uppercase + string.digits).replace(text[index], ""))
        wrong[name] = text[:index] + other + text[index + 1 :]
    with open(folder / "labels.csv", "w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([("file", "text"), *(labels | wrong).items()])
    return set(wrong)


def find_wrong_labels(labeller: Labeller, wrong: set[str]) -> None:
    def report(when: str) -> None:
        first: list[str] = []
        while len(first) < _REVIEWED_SHARE * len(labeller.folder):
            first.append(labeller.next_name(first) or "")
        found = len(wrong.intersection(first))
        minutes = (time.monotonic() - start) / 60
        say(f"{when}, at {minutes:.1f} minutes: {found} of {len(wrong)} in the first {len(first)}")

    start = time.monotonic()
    with labeller.working():
        while labeller.status()["unchecked"]:
            time.sleep(1)
        report("By the ready model")
        while (job := labeller.status()["job"]) and job["checks"]:
            time.sleep(1)
        report("By the models that were tuned on the other labels")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("measure", choices=("keystrokes", "wrong-labels"))
    parser.add_argument("data", type=Path)
    parser.add_argument("--count", type=int, help="the number of images, if not all")
    parser.add_argument("--seed", type=int, default=0, help="which labels to corrupt")
    args = parser.parse_args()
    tune_for_jax()
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch, "images").resolve()
        labels = _copy_images(args.data, folder, args.count)
        settings = Settings("text", Path(scratch, "tuned"), whole_images=False)
        if args.measure == "keystrokes":
            count_keystrokes(Labeller(folder, settings), labels)
        else:
            wrong = _write_corrupted(folder, labels, Random(args.seed))
            find_wrong_labels(Labeller(folder, settings), wrong)


if __name__ == "__main__":
    main()
