"""METEOR 1.5, computed by the jar that pycocoevalcap ships.

METEOR is optional: if it fails, the other metrics are still reported.
"""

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
    """METEOR cannot be computed. The message gives the reason."""


def find_jar() -> Path:
    """Returns the path of the METEOR jar.

    It also checks that Java starts, so that a missing Java is known before any long computation.
    """
    package = importlib.util.find_spec("pycocoevalcap")
    folders = (package and package.submodule_search_locations) or ()
    jars = [jar for folder in folders for jar in Path(folder).glob("meteor/meteor-1.5.jar")]
    if not jars:
        raise MeteorError("it needs Java and the extra: pip install '.[meteor]' in the checkout")
    with _java_process("-version") as java, contextlib.suppress(subprocess.TimeoutExpired):
        if java.wait(_START_SECONDS) == 0:
            return jars[0]
    raise MeteorError("`java -version` fails or hangs; repair or install Java")


def meteor(jar: Path, captions: Sequence[Sentence], references: References) -> float:
    """Returns the corpus-level METEOR score of the tokenised captions."""
    # In some locales Java would write and expect decimal commas.
    options = ("-Xmx2G", "-Duser.language=en", "-Duser.country=US", "-Dfile.encoding=UTF-8")
    with _java_process(*options, "-jar", str(jar), "-", "-", "-stdio", "-l", "en", "-norm") as java:
        ask = _jar_client(java)
        try:
            statistics = [
                ask(["SCORE", *map(_as_field, refs), _as_field(caption)], 1)
                for caption, refs in zip(captions, references, strict=True)
            ]
            return float(ask(["EVAL", *statistics], len(statistics) + 1))  # The total comes last.
        except (queue.Empty, ValueError) as error:
            raise MeteorError("Java stopped or hung; it needs 2 GB of free memory") from error


def _as_field(words: Sentence) -> str:
    return " ".join(words).replace("|||", "| | |")  # Three bars separate the jar's fields.


@contextlib.contextmanager
def _java_process(*arguments: str) -> Iterator["subprocess.Popen[bytes]"]:
    """Starts Java with piped input and output, and kills it when the context ends."""
    try:
        java = subprocess.Popen(
            ["java", *arguments],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )
    except OSError as error:
        raise MeteorError("there is no `java` on the PATH; install Java") from error
    try:
        yield java
    finally:
        with contextlib.suppress(OSError, AttributeError):  # Windows has no process groups.
            os.killpg(java.pid, signal.SIGKILL)  # `java` may be a wrapper script with children.
        java.kill()
        with contextlib.suppress(OSError), java:  # Leaving `java` closes its pipes and waits.
            pass
        java.wait()


def _jar_client(java: "subprocess.Popen[bytes]") -> Callable[[list[str], int], str]:
    """Returns a function that sends the jar a request, reads `count` lines and returns the last.

    The pipes are used from a thread, so that the function can time out with `queue.Empty`.
    """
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
