"""Finding and reading many small files, beside doing no more than list them and load their text.

python -m benchmarks.documents [FILES]
"""

import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from graphqa.documents.files import find_files, read_passages

PARAGRAPH = "The Wren lamp was designed by Odo Fell, an engineer who grew up in Tarn. " * 4
NOTES = {
    ".txt": f"{PARAGRAPH}\n\n{PARAGRAPH}\n",
    ".md": f"# Wren lamp\n\n{PARAGRAPH}\n\n## Makers\n\n{PARAGRAPH}\n\n- [[Odo Fell]]\n- Mira\n",
}
READ = 2000


def compare(name: str, count: int, ours: Callable[[], object], plain: Callable[[], object]) -> None:
    """The least CPU time of three interleaved runs."""
    times: list[float] = []
    for job in (ours, plain) * 3:
        start = time.process_time()
        job()
        times.append((time.process_time() - start) / count * 1e6)
    own, peer = min(times[::2]), min(times[1::2])
    print(f"{name}: {own:.0f} µs a file, against {peer:.0f} µs; ratio {own / peer:.2f}")


def main(count: int) -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for number in range(count):
            suffix = [*NOTES][number % 2]
            path = folder / str(number // 1000) / f"note-{number}{suffix}"
            path.parent.mkdir(exist_ok=True)
            path.write_text(NOTES[suffix])
        compare(
            f"find {count:,} files",
            count,
            lambda: find_files([folder]),
            lambda: [path for path in folder.rglob("*") if path.is_file()],
        )
        found = find_files([folder])[0]
        for suffix in NOTES:
            paths = [path for path in found if path.suffix == suffix][:READ]
            compare(
                f"read {len(paths):,} {suffix} files",
                len(paths),
                lambda paths=paths: [read_passages(path) for path in paths],
                lambda paths=paths: [path.read_text() for path in paths],
            )


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 100_000)
