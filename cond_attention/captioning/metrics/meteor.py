"""METEOR 1.5, through the jar that pycocoevalcap ships. It is optional, and may fail alone."""

import contextlib
import importlib.util
import os
import queue
import signal
import subprocess
import threading
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from cond_attention.captioning.metrics.ngrams import References, Sentence

_START_SECONDS = 10
_ANSWER_SECONDS = 90  # The first answer waits for the paraphrase table to load.


class MeteorError(Exception):
    """Why METEOR cannot be had."""


def find_jar() -> Path:
    """Also checks that Java starts, so that its absence is known before any long work."""
    package = importlib.util.find_spec("pycocoevalcap")
    folders = (package and package.submodule_search_locations) or ()
    jars = [jar for folder in folders for jar in Path(folder).glob("meteor/meteor-1.5.jar")]
    if not jars:
        raise MeteorError("it needs Java and the extra: pip install '.[meteor]' in the checkout")
    with _java("-version") as java, contextlib.suppress(subprocess.TimeoutExpired):
        if java.wait(_START_SECONDS) == 0:
            return jars[0]
    raise MeteorError("`java -version` fails or hangs; repair or install Java")


def meteor(jar: Path, captions: Sequence[Sentence], references: References) -> float:
    # In some locales Java would write and expect decimal commas.
    options = ("-Xmx2G", "-Duser.language=en", "-Duser.country=US", "-Dfile.encoding=UTF-8")
    with _java(*options, "-jar", str(jar), "-", "-", "-stdio", "-l", "en", "-norm") as java:
        ask = _conversation(java)
        try:
            statistics = [
                ask(["SCORE", *map(_line, refs), _line(caption)], 1)
                for caption, refs in zip(captions, references, strict=True)
            ]
            return float(ask(["EVAL", *statistics], len(statistics) + 1))  # The total comes last.
        except (queue.Empty, ValueError) as error:
            raise MeteorError("Java stopped or hung; it needs 2 GB of free memory") from error


def _line(words: Sentence) -> str:
    return " ".join(words).replace("|||", "| | |")  # Three bars separate the jar's fields.


@contextlib.contextmanager
def _java(*arguments: str) -> Iterator["subprocess.Popen[bytes]"]:
    pipe, nowhere = subprocess.PIPE, subprocess.DEVNULL
    try:
        java = subprocess.Popen(
            ["java", *arguments], stdin=pipe, stdout=pipe, stderr=nowhere, start_new_session=True
        )
    except OSError as error:
        raise MeteorError("there is no `java` on the PATH; install Java") from error
    try:
        yield java
    finally:
        with contextlib.suppress(OSError, AttributeError):  # Windows has no process groups.
            os.killpg(java.pid, signal.SIGKILL)  # `java` may be a script around the real one.
        java.kill()
        with contextlib.suppress(OSError), java:  # Closes its pipes, and waits.
            pass
        java.wait()


def _conversation(java: "subprocess.Popen[bytes]") -> Callable[[list[str], int], str]:
    """A function that sends a request and returns the last of its answers, or times out."""
    answers: queue.Queue[bytes] = queue.Queue()

    def exchange(request: bytes, count: int) -> None:
        assert java.stdin is not None and java.stdout is not None
        lines = [b""]
        with contextlib.suppress(OSError):
            java.stdin.write(request)
            java.stdin.flush()
            lines = [java.stdout.readline() for _ in range(count)]
        answers.put(lines[-1])

    def ask(fields: list[str], count: int) -> str:
        request = (" ||| ".join(fields) + "\n").encode(errors="replace")
        threading.Thread(target=exchange, args=(request, count), daemon=True).start()
        if not (answer := answers.get(timeout=_ANSWER_SECONDS)):
            raise ValueError("Java has exited.")
        return answer.decode().strip()

    return ask
