"""Writes a store: shard by shard, by one worker or several, going on where it was stopped."""

import logging
from collections import Counter
from contextlib import nullcontext
from hashlib import sha256
from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, Field

from graphqa.datasets.examples import Examples
from graphqa.errors import GraphQAError, TooLarge
from graphqa.example import Example
from graphqa.graphs.builder import GraphBuilder, GraphConfig, build
from graphqa.runtime.counts import EMPTY
from graphqa.runtime.progress import progress
from graphqa.runtime.workers import Workers
from graphqa.storage.files import write_atomically
from graphqa.storage.folders import staging_folder
from graphqa.storage.formats import STORE
from graphqa.storage.shards import ShardEntry, in_shards, is_intact, write_shard

logger = logging.getLogger(__name__)


def _named(recipe: dict[str, Any]) -> dict[str, Any]:
    for key in ("name", "architecture"):
        if key not in recipe:
            raise ValueError(f"the field 'recipe.{key}' is missing")
    return recipe


StoredRecipe = Annotated[dict[str, Any], AfterValidator(_named)]


class StoreManifest(BaseModel):
    recipe: StoredRecipe
    graphs: GraphConfig
    shards: list[ShardEntry] = Field(min_length=1)
    skipped: int

    @property
    def counts(self) -> Counter[str]:
        total: Counter[str] = Counter(skipped=self.skipped)
        for shard in self.shards:
            total.update(shard.counts)
        return total


def write_store(
    examples: Examples,
    out: Path,
    config: GraphConfig,
    recipe: dict[str, Any],
    workers: Workers,
    *,
    jobs: int,
    overwrite: bool,
) -> StoreManifest:
    # A first pass finds a bad example in seconds, not after hours of encoding.
    job, sizes = sha256(), []
    for shard in in_shards(examples):
        sizes.append(len(shard))
        for example in shard:
            job.update(example.model_dump_json().encode())
    builder, config = config.open(workers.device, jobs)
    job.update(config.model_dump_json().encode())
    job.update(builder.survey(example.without_gold() for example in examples).encode())

    folder, mine = staging_folder(out), range(workers.rank, len(sizes), workers.count)
    workers.wait()  # each has seen `out` as it was
    staged = STORE.staged(out, overwrite=overwrite, job=job.hexdigest())
    with staged if workers.is_main else nullcontext():
        workers.wait()
        whole = {number for number in mine if _finished(folder, number)}
        if whole:
            logger.info("Going on after %d shards that an earlier build finished.", len(whole))
        with progress("Building graphs", sum(sizes[number] for number in mine)) as advance:
            for number, shard in enumerate(in_shards(examples)):
                if number in mine:
                    if number not in whole:
                        _build_shard(builder, shard, folder, number, examples)
                    advance(len(shard))
        workers.wait()
        entries = [_entry(folder, number) for number in range(len(sizes))]
        check_not_empty(sum((entry.counts for entry in entries), Counter()), examples)
        manifest = StoreManifest(
            recipe=recipe, graphs=config, shards=entries, skipped=examples.skipped
        )
        workers.wait()
        if workers.is_main:
            STORE.write_manifest(folder, manifest)
    workers.wait()
    return manifest


def check_not_empty(counts: Counter[str], source: object) -> None:
    empty = {name.removeprefix(EMPTY): n for name, n in counts.items() if name.startswith(EMPTY)}
    if not counts["examples"]:
        raise GraphQAError(f"{source} holds no valid example.")
    if sum(empty.values()) == counts["examples"]:
        raise GraphQAError(
            f"The graphs of all {counts['examples']:,} examples of {source} are empty: "
            f"{' or '.join(empty)}. `graphqa recipes` says what each recipe is for."
        )


def _build_shard(
    builder: GraphBuilder, shard: list[Example], folder: Path, number: int, source: Examples
) -> None:
    builder.counts = Counter()
    graphs = build(builder, shard, storing=True, skip_invalid=source.skip_invalid)
    path = _receipt(folder, number).with_suffix(".safetensors")
    try:
        crc32 = write_shard(path, graphs)
    except TooLarge as error:
        raise GraphQAError(f"{source}, {error}. Shorten it, or pass --skip-invalid.") from None
    entry = ShardEntry(file=path.name, crc32=crc32, counts=builder.counts)
    write_atomically(_receipt(folder, number), entry.model_dump_json().encode())


def _receipt(folder: Path, number: int) -> Path:
    """Holds a finished shard's entry until the manifest does."""
    return folder / f"shard-{number:05}.json"


def _entry(folder: Path, number: int) -> ShardEntry:
    return ShardEntry.model_validate_json(_receipt(folder, number).read_bytes())


def _finished(folder: Path, number: int) -> bool:
    return _receipt(folder, number).exists() and is_intact(folder, _entry(folder, number))
