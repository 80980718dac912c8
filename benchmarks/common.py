"""What the benchmarks share. Run each from the checkout: `python -m benchmarks.NAME`."""

import json
import os
import platform
import re
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from hashlib import sha256
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import BaseModel, TypeAdapter

import graphqa
from graphqa.cli.allocator import keep_freed_memory
from graphqa.metrics import example_scores
from graphqa.metrics.significance import paired_test
from graphqa.storage.files import file_fingerprint, write_atomically
from graphqa.storage.formats import FOLDER_FORMATS, INDEX, RUN

DATA = Path(os.environ.get("GRAPHQA_DATA", Path(__file__).parents[2] / "shared" / "data"))
# Stores, indexes and runs that several benchmarks use are built once and kept here.
WORK = Path(os.environ.get("GRAPHQA_WORK", Path(__file__).parents[1] / "runs" / "benchmarks"))

_PREDICTIONS = TypeAdapter(list[graphqa.Prediction])


def print_table(title: str, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Prints a Markdown table, a row as soon as it is measured."""
    print(f"\n{title} ({platform.machine()}, {os.cpu_count()} cores)\n")
    print("| " + " | ".join(header) + " |\n" + "|---" * len(header) + "|", flush=True)
    for row in rows:
        print("| " + " | ".join(map(str, row)) + " |", flush=True)


def print_tables(tables: Mapping[str, tuple[str, Sequence[str], Callable[[], Any]]]) -> None:
    """Prints the tables that the command line names, or all of them."""
    keep_freed_memory()
    for name in sys.argv[1:] or tables:
        title, header, rows = tables[name]
        print_table(title, header, rows())


def race(jobs: Mapping[str, Callable[[], object]], rounds: int = 5) -> dict[str, float]:
    """Each job's median processor seconds, after a warm-up. They take turns, to share noise."""
    seconds: dict[str, list[float]] = {name: [] for name in jobs}
    for _ in range(rounds + 1):
        for name, job in jobs.items():
            start = time.process_time()
            job()
            seconds[name].append(time.process_time() - start)
    return {name: float(np.median(times[1:])) for name, times in seconds.items()}


def peak_megabytes() -> float:
    """The most memory this process has held (Linux counts it in kilobytes)."""
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def paired_interval(scores: Sequence[float], baseline: Sequence[float]) -> str:
    """The mean gain over the same examples, with the 95% interval that `compare` gives."""
    ours, theirs = (np.atleast_2d(np.asarray(own, dtype=float)) for own in (scores, baseline))
    (low, high), _ = paired_test(ours, theirs)
    return f"{ours.mean() - theirs.mean():+.1f} ({low:+.1f} to {high:+.1f})"


def built(name: str, inputs: Path | Sequence[Path], **arguments: Any) -> Path:
    """The store of these inputs and arguments, built unless WORK has it."""
    store = kept(name, inputs, arguments, _recipe(arguments.get("recipe") or "bag"))
    if not store.exists():
        graphqa.build_graphs(inputs, store, **arguments)
    return store


def indexed(name: str, paths: Path, **settings: Any) -> Path:
    """The corpus of these files in WORK, built unless it is there."""
    if not (WORK / name / "corpus.json").exists():
        graphqa.index_documents(paths, WORK / name, settings=settings)
    return WORK / name


def written(path: Path, text: str) -> Path:
    """A file that is as it should be is left alone, so that what was built of it still holds."""
    if not path.exists() or path.read_bytes() != text.encode():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(text.encode())
    return path


def fitted(name: str, store: Any, **arguments: Any) -> Path:
    """The run of this store and these arguments, trained or resumed unless it is finished."""
    run = kept(name, store, arguments, _recipe(arguments.get("recipe")))
    if not (RUN.holds(run) and RUN.read_fields(run)["finished"]):
        graphqa.fit(store, run, resume=True, **arguments)
    return run


def fitted_seeds(name: str, store: Any, seeds: Sequence[int], **arguments: Any) -> Path:
    """As `fitted`, for a row of `graphqa.compare`."""
    folder = kept(name, store, seeds, arguments, _recipe(arguments.get("recipe")))
    graphqa.fit_seeds(store, folder, seeds, resume=True, **arguments)
    return folder


def training_minutes(run: Path) -> str:
    return f"{graphqa.info(run)['training_seconds'] / 60:.0f}"


def answered(name: str, run: Any, source: Any, **settings: Any) -> list[graphqa.Prediction]:
    """A run's predictions, kept in WORK so that tables can share them."""
    recipe = _recipe("reader") if run == "pretrained" else None
    path = Path(f"{kept(name, run, source, settings, recipe)}.json")
    if not path.exists():
        predictions = graphqa.Run.load(run, settings).predict(source)
        write_atomically(path, _PREDICTIONS.dump_json(predictions))
    return _PREDICTIONS.validate_json(path.read_bytes())


def scores_of(predictions: Sequence[graphqa.Prediction], examples: Sequence[Any]) -> np.ndarray:
    return np.array(example_scores([prediction.answer for prediction in predictions], examples))


def conceptnet_index() -> Path:
    triples = DATA / "conceptnet/english-partial.tsv.gz"
    index = kept("conceptnet", triples, INDEX.version)
    if not index.exists():
        graphqa.index_conceptnet(triples, index)
    return index


def kept(name: str, *sources: Any) -> Path:
    """A place in WORK that changes with the content of `sources`, and with graphqa's version."""
    key = json.dumps([version("graphqa"), sources], default=_content, sort_keys=True)
    return WORK / f"{name}-{sha256(key.encode()).hexdigest()[:12]}"


def _recipe(name: Any) -> dict[str, Any] | None:
    return name and {key: own["value"] for key, own in graphqa.recipe_settings(name).items()}


def _content(source: Any) -> Any:
    if isinstance(source, Path):
        if source.is_file():
            return file_fingerprint(source)
        # A manifest holds the checksums of its folder's files, or the losses of its run's epochs.
        names = [format.manifest_name for format in FOLDER_FORMATS]
        vouching = [source / name for name in names if (source / name).is_file()]
        return vouching or sorted(file for file in source.rglob("*") if file.is_file())
    if isinstance(source, BaseModel):
        return source.model_dump()
    if isinstance(source, graphqa.GraphDataset):
        return source.folder, list(source.indices()), repr(source.transform)
    return source.tolist() if hasattr(source, "tolist") else list(source)


def measured(*arguments: object) -> tuple[float, float, str]:
    """Runs Python anew: its processor seconds, its peak megabytes without mapped files, its output.

    Linux only.
    """
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    with tempfile.TemporaryFile("w+") as output:
        child = subprocess.Popen([sys.executable, *map(str, arguments)], stdout=output)
        peak = 0
        while child.poll() is None:
            status = re.search(r"RssAnon:\s*(\d+)", Path(f"/proc/{child.pid}/status").read_text())
            peak = max(peak, int(status[1]) if status else 0)
            time.sleep(0.02)
        if child.returncode:
            raise SystemExit(f"{arguments} failed")
        after = resource.getrusage(resource.RUSAGE_CHILDREN)
        output.seek(0)
        return sum(after[:2]) - sum(before[:2]), peak / 1024, output.read()
