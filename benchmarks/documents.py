"""How much of people's files is read, and how the time of reading grows and compares.

python -m benchmarks.documents [words] [growth] [time]

`words` calls only `read_passages`, so it also runs with another version of graphqa on the path.
"""

import gc
import json
import re
import sys
import tempfile
import time
from collections import Counter, defaultdict
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path

from benchmarks.common import DATA
from graphqa.documents.files import find_files, read_passages
from graphqa.errors import GraphQAError

FILES = DATA / "files"
PROSE = "The Wren lamp was designed by Odo Fell, an engineer who grew up in Tarn. " * 4
ROWS = "".join(f"<tr><td>Boat {n}<td>{n}<td>10<sup>2</sup>" for n in range(5))
# The start of a file, and the part that is repeated.
GROWING = {
    "book.txt": ("", f"Chapter 1\n\n{PROSE}\n\n{PROSE}\n\n"),
    "line.txt": ("", PROSE),
    "notes.md": ("", f"## Makers\n\n{PROSE}<!-- old -->\n\n- [[Odo Fell]]\n- `Mira`\n\n"),
    "manual.rst": ("", f"Makers\n======\n\n{PROSE}\n\n- ``Odo``\n- Mira\n\n"),
    "page.html": ("", f"<h2>Makers</h2><p>{PROSE}<s>95</s><ol><li>Odo<li>Mira</ol>"),
    "table.html": ("<table><tr><th>Boat<th>Trips<th>Fare", ROWS),
    "rows.csv": ("name,town,year\n", 'Odo Fell,"Tarn, North",1931\n' * 10),
    "records.jsonl": ("", json.dumps({"_id": "d1", "title": "Wren", "text": PROSE}) + "\n"),
}


def seconds(job: Callable[[], object], runs: int = 3) -> float:
    """The least processor time."""
    times = []
    for _ in range(runs):
        gc.collect()
        start = time.process_time()
        job()
        times.append(time.process_time() - start)
    return min(times)


def counted(text: str) -> Counter[str]:
    return Counter(re.findall(r"[^\W_]+", text.casefold()))


def words() -> None:
    """The share of the words of Docling's reading, without its addresses, that passages hold."""
    found: dict[str, list[tuple[int, int]]] = defaultdict(list)
    for path in sorted((FILES / "formats").glob("*/*")):
        guide = FILES / "formats-expected" / f"{path.name}.md"
        expected = counted(re.sub(r"<!--.*?-->|(?<=\])\(\S*\)", " ", guide.read_text()))
        texts = []
        with suppress(GraphQAError):
            passages = read_passages(path)
            names = {name for passage in passages for name in (passage.title, *passage.headings)}
            texts = [*names, *(passage.text for passage in passages)]
        found[path.suffix].append(((counted(" ".join(texts)) & expected).total(), expected.total()))
    for suffix, counts in found.items():
        shares = [held / total for held, total in counts if total]
        held, total = map(sum, zip(*counts, strict=True))
        print(
            f"{suffix}: {len(counts)} files, {held / total:.1%} of {total:,} words; "
            f"{sum(shares) / len(shares):.1%} for the mean file"
        )


def growth() -> None:
    with tempfile.TemporaryDirectory() as folder:
        for name, (start, part) in GROWING.items():
            path, times = Path(folder, name), []
            for size in (50_000, 500_000):
                path.write_text(start + part * (size // len(part)))
                times.append(seconds(partial(read_passages, path)))
            print(f"{name}: 500 KB take {times[1] / times[0]:.1f} times as long as 50 KB")


def against_embedding(sample: int = 60) -> None:
    """Embedding is timed on evenly spaced passages, and scaled by their number."""
    from graphqa.corpus.embedder import DEFAULT_ENCODER, load_embedder

    embedder = load_embedder(DEFAULT_ENCODER)
    folders = [FILES / name for name in ("handbook", "novel", "papers")]
    for path in [
        *folders,
        *sorted((FILES / "formats").iterdir()),
        DATA / "fields/scifact/corpus.jsonl.gz",
    ]:
        texts: list[str] = []

        def read(path: Path = path, texts: list[str] = texts) -> None:
            texts.clear()
            for file in find_files([path])[0]:
                with suppress(GraphQAError):
                    texts += [passage.text for passage in read_passages(file)]

        reading = seconds(read, runs=2)
        if some := texts[:: len(texts) // sample + 1]:
            embedding = seconds(lambda some=some: [*map(embedder.embed, some)], runs=1)
            ratio = reading / (embedding * len(texts) / len(some))
            print(f"{path.name}: {len(texts):,} passages, reading over embedding {ratio:.3f}")


if __name__ == "__main__":
    jobs = {"words": words, "growth": growth, "time": against_embedding}
    for job in sys.argv[1:] or jobs:
        jobs[job]()
