"""`index_documents`: from a user's files to a corpus."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from graphqa.corpus.index import CorpusSettings
from graphqa.corpus.indexing import remembered_sources, write_corpus
from graphqa.corpus.listing import Sources
from graphqa.errors import GraphQAError, first_problem
from graphqa.runtime.workers import join_workers
from graphqa.storage.corpus_format import CORPUS
from graphqa.storage.files import StrPath, as_paths, check_encoding
from graphqa.training.trained import Device


def index_documents(
    paths: StrPath | Sequence[StrPath] | None = None,
    out: StrPath = "",
    *,
    settings: Mapping[str, Any] | None = None,
    exclude: str | Sequence[str] = (),
    include_ignored: bool = False,
    prune: bool = False,
    jobs: int | None = None,
    encoding: str | None = None,
    overwrite: bool = False,
    device: Device = None,
) -> dict[str, Any]:
    """Builds a corpus at `out`, or brings the one that is there up to date.

    An update keeps the settings, the globs, `include_ignored` and the encoding that it had.

    Args:
        paths: Files, folders to read with all below them, and collections. By default, those that
            the corpus remembers.
        settings: `encoder`, `pooling`, `passage_prefix`, `question_prefix` and `max_characters`.
        exclude: Globs of files and folders to leave out. `!GLOB` lets them in again.
        include_ignored: Read what git ignores, too.
        prune: Let go of the passages of a path that is left out, missing or empty.
        jobs: Threads that embed passages; by default one for each core.
        overwrite: Reuse nothing of the corpus that is there.

    Returns:
        Counts of what it holds and of the work done, and under `skipped` each file that could not
        be read, with the cause.
    """
    if not out:
        raise GraphQAError("Name the corpus's folder, as `out`.")
    out, listed = Path(out), [*map(str, as_paths(paths or ()))]
    check_encoding(encoding)
    sources, earlier = Sources(paths=listed, base=str(Path.cwd())), {}
    if CORPUS.written_files(out) and not (overwrite and listed):
        manifest, sources = remembered_sources(out)
        earlier = {} if overwrite else manifest.settings.model_dump()
    if listed:
        sources.paths, sources.base = listed, str(Path.cwd())
    elif prune:
        sources.paths = [path for path in sources.paths if Path(sources.base, path).exists()]
    if not sources.paths:
        raise GraphQAError(f"{out} remembers no path that is there. Name the files to index.")
    globs = [exclude] if isinstance(exclude, str) else [*exclude]
    sources.exclude = [*(glob for glob in sources.exclude if glob not in globs), *globs]
    sources.include_ignored |= include_ignored
    sources.encoding = encoding or sources.encoding
    chosen = _settings(earlier, dict(settings or {}))
    return write_corpus(
        out,
        sources,
        chosen,
        join_workers(device),
        jobs=jobs,
        overwrite=overwrite,
        prune=prune or (overwrite and bool(listed)),
    )


def _settings(earlier: dict[str, Any], given: dict[str, Any]) -> CorpusSettings:
    if unknown := sorted(given.keys() - CorpusSettings.model_fields.keys()):
        known = ", ".join(CorpusSettings.model_fields)
        raise GraphQAError(f"A corpus has no setting '{unknown[0]}'. It has {known}.")
    if (encoder := given.get("encoder")) and Path(encoder).is_dir():
        given["encoder"] = str(Path(encoder).resolve())
    if given.get("encoder") not in (None, earlier.get("encoder")):
        earlier.pop("pooling", None)  # that was chosen for another encoder
    try:
        return CorpusSettings(**earlier | given)
    except ValidationError as error:
        raise GraphQAError(f"Cannot index with that: {first_problem(error)}.") from None
