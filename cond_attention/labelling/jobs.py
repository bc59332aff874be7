"""The training that runs in a separate process while the user goes on labelling.

`Learner` starts it as `python -m cond_attention.labelling.jobs FOLDER`. The folder has the job's
settings, and receives its workdirs and its result.
"""

import contextlib
import csv
import json
import os
import secrets
import sys
import threading
from pathlib import Path
from typing import Any, NamedTuple

from cond_attention.data.contents import file_hashes
from cond_attention.data.pixels.crops import Box
from cond_attention.data.pixels.images import open_image
from cond_attention.data.records import GroundTruth
from cond_attention.engine.predictor import Predictor
from cond_attention.errors import InputError
from cond_attention.inference.model import Model, load
from cond_attention.labelling.entries import Label, from_json
from cond_attention.labelling.proposals import Proposer
from cond_attention.runtime.console import Scores
from cond_attention.runtime.process import tune_for_jax
from cond_attention.settings.overrides import override
from cond_attention.settings.user_code import import_user_code
from cond_attention.storage.files import write_json
from cond_attention.storage.models import model_spec
from cond_attention.tasks import get_config

JOB_FILE, RESULT_FILE, WORKDIR = "job.json", "result.json", "workdir"
FOLDS = 2  # A check trains this many models, each without one part of the labels.
_CHECK_EPOCHS = 15.0  # A model that is only asked for its doubts needs little training.


class Example(NamedTuple):
    name: str
    file: str
    split: str
    label: Label


class Job(NamedTuple):
    """What one process is to do: check the labels if `checks` is true, or else tune a model."""

    checks: bool
    examples: list[Example]
    tables: str  # The folder for the tables that are trained on, which a workdir goes on naming.
    config: str
    overrides: dict[str, str]
    whole_images: bool
    first_model: str  # Every job trains from this model, so that no round inherits a wrong label.
    present_model: str
    imports: list[str]

    @classmethod
    def read(cls, path: Path) -> "Job":
        job = cls(*json.loads(path.read_bytes()))
        return job._replace(examples=[Example(*x[:3], from_json(x[3])) for x in job.examples])


def tune(job: Job, folder: Path) -> dict[str, Any]:
    """Trains on all the labels, and scores the models on the held-out images.

    The validation images decide whether the new model is the better one. The test images only give
    the scores that the user sees.
    """
    tuned = _train(job, job.examples, folder / WORKDIR, {"init_from": job.first_model})
    metric = "word_f1" if job.whole_images else tuned.task.best_by

    def score(model: Model, split: str) -> float:
        predictor = model.predictor if job.whole_images else model.predictor.for_crops()
        return _scores(predictor, tuned, split)[metric]

    first = load(job.first_model)
    present = first if job.present_model == job.first_model else load(job.present_model)
    is_better = score(tuned, "validation") >= score(present, "validation")
    result = {"is_better": is_better, "table": tuned.config.data.path, "labels": len(job.examples)}
    if not (held_out := tuned.open_split(None, "test").size):
        return result
    scores = {
        "before": score(first, "test"),
        "after": score(tuned if is_better else present, "test"),
    }
    return result | scores | {"metric": metric, "held_out": held_out}


def _scores(predictor: Predictor, tuned: Model, split: str) -> Scores:
    """Scores any model on the very images that the tuned model has in a split."""
    crop = tuned.task.record_format.crop
    answers, labels, truths = [], [], []
    for record in tuned.open_split(None, split).records():
        with contextlib.suppress(InputError):  # The page reports an image that is damaged.
            picture = record.picture(crop)
            [decoded] = predictor.run([predictor.preprocess(picture)])
            answers.append(predictor.answer(decoded, picture.size))
            labels.append(record.texts)
            truths.append(GroundTruth(picture.size, None, (), record.regions))
    return tuned.task.scorer.scores(answers, labels, truths, quick=True)


def check(job: Job, folder: Path) -> dict[str, Any]:
    """Returns the suspicion of each label, from a model that was trained on other labels."""
    seen = {entry.partition(":")[0] for entry in model_spec(job.first_model)[1].images}
    # If the first model was itself trained on these images, the config's own start is used.
    is_unseen = seen.isdisjoint(file_hashes([x.file for x in job.examples]) if seen else ())
    start = {"init_from": job.first_model} if is_unseen else {}
    suspicions = {}
    for fold in range(FOLDS):
        others = [
            x._replace(split="train")
            for index, x in enumerate(job.examples)
            if index % FOLDS != fold
        ]
        epochs = min(_CHECK_EPOCHS, 20_000 / sum(len(x.label) for x in others))
        settings = {"train.epochs": str(epochs), "data.test_share": "0"}
        model = _train(job, others, folder / f"fold{fold}", settings | start)
        os.remove(model.config.data.path)
        proposer = Proposer(model, False)
        for name, file, _, label in job.examples[fold::FOLDS]:
            with contextlib.suppress(InputError):  # The page reports an image that is damaged.
                suspicions[name] = proposer.suspicion(open_image(file), label)
    return {"suspicions": suspicions}


def _train(job: Job, examples: list[Example], workdir: Path, settings: dict[str, str]) -> Model:
    from cond_attention.training import train  # The page's own process never needs this.

    table = Path(job.tables, f"trained_on_{secrets.token_hex(4)}.csv")
    with open(table, "w", newline="", encoding="utf-8") as content:
        writer = csv.writer(content, quoting=csv.QUOTE_NONNUMERIC)
        writer.writerow(["file", "text", "split", *Box._fields])
        for _, file, split, label in examples:
            path = os.path.relpath(file, table.parent)
            writer.writerows([path, f" {text}", split, *(box or [""] * 4)] for text, box in label)
    config = get_config(job.config)
    own = {"data.path": str(table), "data.skip_bad": "True"}
    try:
        override(config, settings | job.overrides | own)
        return train(config, workdir)
    except (InputError, OSError):
        table.unlink()
        raise


def _exit_with_parent() -> None:
    """Waits for the end of standard input, which comes however the parent ends."""
    os.read(sys.stdin.fileno(), 1)
    os._exit(1)


def main(folder: Path) -> None:
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    tune_for_jax()
    job = Job.read(folder / JOB_FILE)
    for name in job.imports:
        import_user_code(name)
    try:
        result = (check if job.checks else tune)(job, folder)
    except (InputError, OSError) as error:
        result = {"error": str(error)}
    write_json(folder / RESULT_FILE, result)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
