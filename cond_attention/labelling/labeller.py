"""Brings together the folder, the order, the proposals and the learning, for the page to call."""

import contextlib
import functools
import json
import threading
from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from cond_attention.data.pixels.crops import PHOTO_ASPECT, Box
from cond_attention.data.pixels.images import upright_size
from cond_attention.errors import InputError
from cond_attention.inference.model import load
from cond_attention.labelling.conventions import Conventions
from cond_attention.labelling.entries import Label, from_json
from cond_attention.labelling.folder import STATE_FOLDER, LabelledFolder
from cond_attention.labelling.jobs import Example, Job
from cond_attention.labelling.learner import Learner
from cond_attention.labelling.order import SUSPECT, Order
from cond_attention.labelling.proposals import Proposer
from cond_attention.labelling.table import Origins
from cond_attention.runtime.console import note
from cond_attention.settings.overrides import override
from cond_attention.storage.files import write_json
from cond_attention.tasks import get_config, task_for
from cond_attention.views.pictures import data_url, fitted

_MIN_TO_TUNE = 10
_MIN_TO_CHECK = 50  # With fewer labels than this, no model is trained to check them.
_FIRST_ROUND = 25  # By default, tuning starts at this many labels, and at half as many again.
_PICTURE_SIZE = 1400, 1400
# These keys say how the folder's labels are read. Tuning reads a table of its own.
_TABLE_KEYS = ("data.encoding", "data.columns", "data.label_pattern")


class Settings(NamedTuple):
    model: str
    workdir: Path
    whole_images: bool | None = None  # None leaves the choice to `_are_whole_images`.
    tune_every: int | None = None  # A number of new labels. 0 is never, and None the default.
    overrides: Mapping[str, str] = {}  # Keys of the config that is tuned.
    imports: Sequence[str] = ()


class Labeller:
    """Everything that the page can ask for. Its methods may be called from any thread."""

    def __init__(self, path: Path, settings: Settings) -> None:
        self._settings = settings
        self.learner = Learner(settings.workdir, path, settings.model)
        first = load(settings.model)
        self._configs = first.task.tuning_configs
        config = get_config(self._configs["crops"])
        override(config, settings.overrides)
        self.folder = LabelledFolder(path, config.data, task_for(config).label_options())
        self.whole_images = bool(settings.whole_images)
        if settings.whole_images is None:
            self.whole_images = "regions" in self._configs and _are_whole_images(self.folder)
        if self.whole_images and "regions" not in self._configs:
            raise InputError("This model has no regions to propose; leave out --regions.")

        self._order = Order(self.folder)
        labels = map(self.folder.label, self.folder.labelled())
        self._conventions = Conventions(entry.text for label in labels for entry in label)
        # A tuned model has been trained on the labels, so only the first model checks them.
        self._checker = self._proposer = Proposer(first, self.whole_images)
        if self.learner.model != settings.model:
            self._proposer = Proposer(load(self.learner.model), self.whole_images)
        self._suspicions_file = path / STATE_FOLDER / "suspicions.json"
        self._order.suspicions |= self._stored_suspicions()
        self._needs_check = (
            first.task.scores_given_texts and self._order.num_unchecked >= _MIN_TO_CHECK
        )
        self._num_new = self.folder.num_labelled - self.learner.last_round.get("labels", 0)
        self._is_tuning_wanted = False  # The user has asked for a round, which has yet to start.
        self._num_models = 1
        self._problem = ""  # Why the last job failed.
        self._lock = threading.RLock()  # It is never held while a model runs.

    # What the page calls.

    def next_name(self, taken: Collection[str]) -> str | None:
        with self._lock:
            self._refresh()
            return self._order.next_to_offer(taken)

    def item(self, name: str) -> dict[str, Any]:
        """Returns an image with its label in the table, and an entry for each text to confirm."""
        with self._lock:
            self._refresh()
            shown, label = self.folder.table.label(name), self.folder.label(name)
            is_suspect = self._order.suspicions.get(
                name, 0
            ) > SUSPECT and not self.folder.is_confirmed(name)
        proposer, image = self._proposer, self.folder.image(name)
        propose = functools.partial(proposer.proposal, image, conventions=self._conventions)
        entries = [
            {"text": text, "box": box, "origin": index, "proposal": propose(box)}
            for index, (text, box) in enumerate(label)
            if box or not self.whole_images or text
        ]
        for box, proposal in [] if label else proposer.proposals(image, self._conventions):
            origin = 0 if shown and not entries else None  # It fills the image's empty row.
            entries.append(
                {"text": proposal["texts"][0], "box": box, "origin": origin, "proposal": proposal}
            )
        picture = data_url(fitted(image, _PICTURE_SIZE, most=1))
        about = {"name": name, "size": image.size, "picture": picture, "shown": shown}
        return about | {"entries": entries, "is_labelled": bool(label), "is_suspect": is_suspect}

    def proposal(self, name: str, box: Box) -> dict[str, Any]:
        return self._proposer.proposal(self.folder.image(name), box, self._conventions)

    def save(self, name: str, label: Label, origins: Origins, shown: Label) -> Label:
        """Stores a label that the user has confirmed, and returns it as the table now has it."""
        with self._lock:
            self._refresh()
            is_new = self.folder.label(name) != label
            self.folder.save(name, label, origins, shown)
            self._order.remove(name)
            self._num_new += is_new
            for entry in label:
                self._conventions.add(entry.text)
            return self.folder.table.label(name)

    def leave_out(self, name: str, error: InputError) -> None:
        note(f"{error}, so it is left out.")
        with self._lock:
            self._order.remove(name)

    def restore(self) -> None:
        with self._lock:
            self.folder.restore()
            self._order.reset()

    def tune(self) -> None:
        with self._lock:
            if self.folder.num_labelled < _MIN_TO_TUNE:
                raise InputError(f"Tuning needs {_MIN_TO_TUNE} labels.")
            self._is_tuning_wanted = not self.learner.job

    def status(self) -> dict[str, Any]:
        with self._lock:
            self._refresh()
            job = self.learner.job
            activity = None
            if job or self._is_tuning_wanted:
                activity = {"checks": bool(job and job.checks), "progress": self.learner.progress()}
            return {
                "labelled": self.folder.num_labelled,
                "images": len(self.folder),
                "lost": len(self.folder.lost),
                "unchecked": self._order.num_unchecked,
                "job": activity,
                "round": self.learner.last_round,
                "model": self.learner.model,
                "models": self._num_models,
                "problem": self._problem,
            }

    def _refresh(self) -> None:
        if self.folder.refresh():
            self._order.reset()

    # What runs in the background.

    @contextlib.contextmanager
    def working(self) -> Iterator[None]:
        """Reads ahead and runs the jobs in another thread, until the context ends."""
        stop = threading.Event()

        def work() -> None:
            while not stop.wait(0.002 if self._read_ahead() else 0.2):
                try:
                    self._follow_jobs()
                except (InputError, OSError) as error:  # The disk may be full, for example.
                    self._problem = str(error)

        thread = threading.Thread(target=work, daemon=True)
        thread.start()
        try:
            yield
        finally:
            stop.set()
            thread.join()
            self.learner.stop()

    def _read_ahead(self) -> bool:
        """Checks one label or reads one new image, and returns whether there was any to do."""
        with self._lock:
            unchecked = self._order.next_to_check()
            name = unchecked or self._order.next_to_read()
            if not name:
                return False
            label = self.folder.label(name)
        try:
            image = self.folder.image(name)
        except InputError as error:
            self.leave_out(name, error)
            return True
        score = (
            self._checker.suspicion(image, label) if unchecked else self._proposer.confidence(image)
        )
        with self._lock:
            (self._order.suspicions if unchecked else self._order.confidences)[name] = score
        return True

    def _follow_jobs(self) -> None:
        with self._lock:
            job, result = self.learner.job, self.learner.result() or {}
            self._problem = result.get("error", self._problem)
            if job and (suspicions := result.get("suspicions")):
                self._order.suspicions |= suspicions
                labels = {example.name: example.label for example in job.examples}
                write_json(
                    self._suspicions_file,
                    [(name, labels[name], x) for name, x in suspicions.items()],
                )
            is_due = self._settings.tune_every != 0 and (self._needs_check or self._is_round_due())
        if not job and (is_due or self._is_tuning_wanted):
            try:
                self._start_job(checks=self._needs_check and not self._is_tuning_wanted)
            finally:
                self._is_tuning_wanted = False
        if result.get("is_better"):
            proposer = Proposer(load(self.learner.model), self.whole_images)
            with self._lock:
                self._proposer = proposer
                self._order.confidences.clear()
                self._num_models += 1

    def _is_round_due(self) -> bool:
        num_labelled = self.folder.num_labelled
        enough = self._settings.tune_every or max(_FIRST_ROUND, (num_labelled - self._num_new) / 2)
        is_last = self._num_new > 0 and num_labelled == len(self.folder) and self._order.is_reviewed
        return num_labelled >= _MIN_TO_TUNE and (self._num_new >= enough or is_last)

    def _start_job(self, checks: bool) -> None:
        """Starts a job. It holds the lock only briefly, since there may be very many labels."""
        folder, settings = self.folder, self._settings

        def example(name: str) -> Example:
            file = str(folder.file(name))
            with self._lock:
                return Example(name, file, folder.table.split(name), folder.label(name))

        with self._lock:
            if checks:
                self._needs_check = False
            else:
                self._num_new = 0
            self._problem = ""
            names = folder.table.names
        examples = [x for x in (example(name) for name in names if name in folder) if x.label]
        self.learner.start(
            Job(
                checks,
                examples,
                str(folder.path / STATE_FOLDER),
                self._configs["regions" if self.whole_images and not checks else "crops"],
                {key: x for key, x in settings.overrides.items() if key not in _TABLE_KEYS},
                self.whole_images,
                settings.model,
                self.learner.model,
                list(settings.imports),
            )
        )

    def _stored_suspicions(self) -> dict[str, float]:
        """Returns the results of the last check, for the labels that have not changed since."""
        stored = (
            json.loads(self._suspicions_file.read_bytes()) if self._suspicions_file.exists() else []
        )
        return {name: x for name, label, x in stored if from_json(label) == self.folder.label(name)}


def _are_whole_images(folder: LabelledFolder) -> bool:
    """Returns whether the images are photos or pages, by their labels or else by their sizes."""
    if labelled := folder.labelled():
        return any(entry.box for name in labelled for entry in folder.label(name))
    votes = []
    for name in folder.names[:: len(folder) // 20 + 1]:
        with contextlib.suppress(InputError):
            width, height = upright_size(str(folder.file(name)), "")
            votes.append(min(width, height) > 250 and width < PHOTO_ASPECT * height)
    return sum(votes) > len(votes) / 2
