"""The evidence that reaches a served model, and what commands, the server and freshness cost."""

import asyncio
import os
import shutil
import socket
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from threading import Thread
from typing import Any
from unittest.mock import patch

from mcp import Client

import graphqa
from benchmarks.common import DATA, measured, print_tables, race
from benchmarks.files import files_corpus, holds_evidence, labels
from graphqa.readers.server import ServerReader

_ROOT = Path(__file__).parents[1]
_ROUNDS = int(os.environ.get("GRAPHQA_ROUNDS", "3"))


def evidence(half: str) -> Iterator[list[Any]]:
    """No model is asked: what it would be sent does not depend on it."""
    prompts: list[str] = []

    def complete(_: Any, given: list[str], instruction: str) -> list[graphqa.Reading]:
        prompts.extend(given)
        return [graphqa.Reading("Yes.")]

    answerable = [label for label in labels(half) if "facts" in label]
    for retriever, more in [("graph", {}), ("hybrid", {}), ("graph", {"max_tokens": 1500})]:
        settings = {"endpoint": "http://localhost/v1", "model": "none", **more}
        corpus = graphqa.Corpus(files_corpus(), retriever=retriever, settings=settings)
        prompts.clear()
        with patch.object(ServerReader, "complete", complete):
            answers = [(label, corpus.ask(label["question"])) for label in answerable]
        reached = sum(a.answered and holds_evidence(label, a.evidence) for label, a in answers)
        name = " ".join([retriever, *(f"{key}={value}" for key, value in more.items())])
        words = median(len(prompt.split()) for prompt in prompts)
        yield [name, f"{100 * reached / len(answers):.0f}", f"{words:,.0f}"]


def commands() -> Iterator[list[Any]]:
    """GRAPHQA_BEFORE may name a checkout of an earlier release, to time its `ask` as well."""
    question, corpus = labels("report")[0]["question"], files_corpus()
    ask = ["ask", "Where did the designer of the Kestrel pump grow up?", _ROOT / "examples/notes"]
    jobs = {
        "import torch_geometric": ["-c", "import torch_geometric"],
        "graphqa search": ["-m", "graphqa", "search", "--corpus", corpus, "--question", question],
        "graphqa ask": ["-m", "graphqa", *ask],
    }
    if before := os.environ.get("GRAPHQA_BEFORE"):
        start = f"import sys; sys.path.insert(0, {before!r}); import graphqa.__main__"
        jobs["graphqa ask, before"] = ["-c", start, *ask]
    rounds = [[measured(*job)[0] for job in jobs.values()] for _ in range(_ROUNDS)]
    for at, name in enumerate(jobs):
        ratio = median(seconds[at] / seconds[0] for seconds in rounds)
        yield [name, f"{ratio:.2f}", f"{median(seconds[at] for seconds in rounds):.1f}"]


async def _searches() -> dict[str, list[float]]:
    """The client and the server share this process, so its time counts both."""
    corpus, seconds = graphqa.Corpus(files_corpus()), defaultdict(list)
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    serve = partial(graphqa.serve, files_corpus(), port=port)
    (server := Thread(target=serve, daemon=True)).start()
    while server.is_alive():
        with suppress(ConnectionRefusedError), socket.create_connection(("127.0.0.1", port)):
            break
        await asyncio.sleep(0.1)
    async with Client(f"http://127.0.0.1:{port}/mcp") as client:
        for label in labels("report") + labels("tune"):
            question, start = label["question"], time.process_time()
            hits = corpus.search(question)
            between, own = time.process_time(), time.thread_time()
            result = await client.call_tool("search", {"question": question})
            served = time.process_time() - between
            seconds["In Python"].append(between - start)
            seconds["Served"].append(served - (time.thread_time() - own))
            seconds["Served, with the SDK's client"].append(served)
            assert [hit["id"] for hit in result.structured_content["hits"]] == [h.id for h in hits]
    return seconds


def searches() -> Iterator[list[Any]]:
    medians = {name: median(own) for name, own in asyncio.run(_searches()).items()}
    for name, seconds in medians.items():
        yield [name, f"{seconds / medians['In Python']:.2f}", f"{1000 * seconds:.1f}"]


def freshness() -> Iterator[list[Any]]:
    question = labels("report")[0]["question"]
    with TemporaryDirectory() as name, patch.dict(os.environ, GRAPHQA_CACHE=name):
        folder = shutil.copytree(DATA / "files/handbook", Path(name, "handbook"))
        graphqa.Corpus(texts=["A warm-up."]).search(question)
        start = time.process_time()
        corpus, edited = graphqa.Corpus(folder), min(folder.glob("*.md"))
        seconds = {"Open the folder": time.process_time() - start}

        def edit_and_search() -> None:
            edited.chmod(0o600)
            edited.write_bytes(edited.read_bytes() + b"\nIt was revised.\n")
            corpus.search(question)

        searching = {
            "Search": partial(corpus.search, question),
            "Search one file": partial(corpus.search, question, where={"path": edited.name}),
        }
        seconds |= race({"Open it again": partial(graphqa.Corpus, folder)}, 3)
        seconds |= race(searching, 20) | race({"Search after an edit": edit_and_search}, 3)
    for step, own in seconds.items():
        yield [step, f"{own / seconds['Search']:.1f}", f"{1000 * own:,.0f}"]


if __name__ == "__main__":
    header = ["Retriever", "Evidence sent, %", "Median words"]
    print_tables(
        {
            "evidence": ("50 answerable questions", header, partial(evidence, "report")),
            "tune": ("50 that were tuned on", header, partial(evidence, "tune")),
            "commands": ("Processor time", ["Command", "Ratio", "Seconds"], commands),
            "searches": ("Processor time", ["Search", "Ratio", "Milliseconds"], searches),
            "freshness": ("Processor time", ["Step", "Ratio", "Milliseconds"], freshness),
        }
    )
