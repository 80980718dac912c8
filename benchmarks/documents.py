"""How much of people's files is read, and how the time of reading grows and compares.

python -m benchmarks.documents [words] [growth] [time]
"""

import json
import re
import tempfile
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path

from benchmarks.common import DATA, print_tables, race, written
from graphqa.corpus.embedder import DEFAULT_ENCODER, load_embedder
from graphqa.documents.files import find_files, read_passages
from graphqa.documents.passage import Passage
from graphqa.errors import GraphQAError

FILES = DATA / "files"
NAMES = {"html": "HTML", "pdf": "PDF", "docx": "Word", "pptx": "Slides", "xlsx": "Sheets"}
FORMATS = {name: FILES / "formats" / suffix for suffix, name in (NAMES | {"epub": "EPUB"}).items()}
WORKS = {name.capitalize(): FILES / name for name in ("handbook", "novel", "papers")}
WORKS["SciFact"] = DATA / "fields/scifact/corpus.jsonl.gz"
EMBEDDED = 40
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


def counted(text: str) -> Counter[str]:
    return Counter(re.findall(r"[^\W_]+", text.casefold()))


def words() -> Iterator[tuple[object, ...]]:
    for name, folder in FORMATS.items():
        held = total = 0
        for path in (paths := sorted(folder.iterdir())):
            guide = (FILES / "formats-expected" / f"{path.name}.md").read_text("utf-8")
            expected = counted(re.sub(r"<!--.*?-->|(?<=\])\(\S*\)", " ", guide))
            passages = passages_of(path)
            names = {name for passage in passages for name in (passage.title, *passage.headings)}
            found = counted(" ".join([*names, *(passage.text for passage in passages)]))
            held, total = held + (found & expected).total(), total + expected.total()
        yield name, len(paths), f"{total:,}", f"{held / total:.1%}"


def growth() -> Iterator[tuple[object, ...]]:
    with tempfile.TemporaryDirectory() as folder:
        for name, (start, part) in GROWING.items():
            jobs = {}
            for size in (50_000, 500_000):
                path = written(Path(folder, f"{size}", name), start + part * (size // len(part)))
                jobs[f"{size}"] = partial(read_passages, path)
            small, large = race(jobs, rounds=3).values()
            yield name, f"{large / small:.1f}"


def against_embedding() -> Iterator[tuple[object, ...]]:
    """Embedding is timed on evenly spaced passages, and scaled by their number."""
    embedder = load_embedder(DEFAULT_ENCODER)
    for name, path in (WORKS | FORMATS).items():
        texts = [passage.text for passage in passages_of(path)]
        some = texts[:: len(texts) // EMBEDDED + 1]
        jobs = {
            "read": partial(passages_of, path),
            "embed": lambda s=some: [*map(embedder.embed, s)],
        }
        reading, embedding = race(jobs, rounds=1).values()
        yield name, f"{len(texts):,}", f"{reading / embedding * len(some) / len(texts):.3f}"


def passages_of(path: Path) -> list[Passage]:
    """A file that is refused has none."""
    passages = []
    for file in find_files([path])[0]:
        with suppress(GraphQAError):
            passages += read_passages(file)
    return passages


if __name__ == "__main__":
    print_tables(
        {
            "words": (
                "Docling's words in our passages",
                ["Format", "Files", "Words", "Read"],
                words,
            ),
            "growth": ("Time for 500 KB over time for 50 KB", ["File", "Ratio"], growth),
            "time": ("Reading over embedding", ["Files", "Passages", "Ratio"], against_embedding),
        }
    )
