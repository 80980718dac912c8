"""METEOR 1.5 (Denkowski and Lavie 2014), through the Java program that pycocoevalcap ships."""

import shutil
import subprocess
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path

from graphqa.errors import GraphQAError
from graphqa.metrics.coco import Attempt

_SEPARATOR = "|||"


def meteor(attempts: Sequence[Attempt]) -> float:
    """Corpus-level METEOR, from 0 to 1. Java takes some seconds to load its paraphrases.

    Raises:
        GraphQAError: If Java or the program is missing, or fails.
    """
    command = _command()
    with tempfile.TemporaryFile() as complaints:
        with (
            suppress(OSError, ValueError),  # a dead Java shows as a broken pipe or an empty reply
            subprocess.Popen(
                command,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=complaints,
                encoding="utf-8",
                errors="replace",
            ) as java,
        ):
            return _converse(java, attempts)
        complaints.seek(0)
        cause = complaints.read().decode(errors="replace").strip().partition("\n")[0]
    raise GraphQAError(
        f"METEOR failed: {command[0]} stopped with {cause or 'no message'!r}. "
        "It needs a working Java (https://adoptium.net) and 2 GB of memory."
    )


def _converse(java: "subprocess.Popen[str]", attempts: Sequence[Attempt]) -> float:
    """`SCORE` gets an attempt's statistics; `EVAL` gets each one's score, and last the corpus's."""
    requests, replies = java.stdin, java.stdout
    assert requests and replies

    def ask(fields: Sequence[str], lines: int = 1) -> str:
        print(*fields, sep=f" {_SEPARATOR} ", file=requests, flush=True)
        return [replies.readline() for _ in range(lines)][-1].strip()

    statistics = [
        ask(["SCORE", *(" ".join(text).replace(_SEPARATOR, "") for text in [*references, words])])
        for words, references in attempts
    ]
    return float(ask(["EVAL", *statistics], lines=len(attempts) + 1))


def _command() -> list[str]:
    package = find_spec("pycocoevalcap")
    if package is None or not package.submodule_search_locations:
        raise GraphQAError("METEOR needs Java and the meteor extra: pip install pycocoevalcap.")
    java = shutil.which("java")
    if java is None:
        raise GraphQAError(
            "METEOR needs Java, and there is no `java` on the PATH. "
            "Get it from https://adoptium.net, or with `apt install default-jre-headless`."
        )
    folder = Path(next(iter(package.submodule_search_locations))) / "meteor"
    return [
        *(java, "-Xmx2G", "-Dfile.encoding=UTF-8", "-jar", str(folder / "meteor-1.5.jar")),
        *("-", "-", "-stdio", "-l", "en", "-norm"),
        # Left to find this file itself, the program loses it if its path has a space.
        *("-a", str(folder / "data" / "paraphrase-en.gz")),
    ]
