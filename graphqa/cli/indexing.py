"""From files to a corpus: `index-documents`."""

import json
from pathlib import Path
from typing import Any

import click

import graphqa
from graphqa.cli import options
from graphqa.cli.options import PATH, quoted, say

exclude = click.option(
    "--exclude", multiple=True, metavar="GLOB", help="Leave these files or folders out."
)
include_ignored = click.option("--include-ignored", is_flag=True, help="Read what git ignores.")


@click.command("index-documents")
@click.argument("paths", metavar="[PATH]...", nargs=-1, type=PATH)
@options.out("CORPUS")
@exclude
@include_ignored
@click.option("--prune", is_flag=True, help="Let go of a path that is left out, missing or empty.")
@click.option("--jobs", type=click.IntRange(min=1), metavar="N", help="Else a thread a core.")
@options.settings
@options.encoding
@options.device
@click.option("--overwrite", is_flag=True, help="Reuse nothing of the corpus that is there.")
@options.as_json
def index_documents(paths: tuple[Path, ...], out: Path, as_json: bool, **arguments: Any) -> None:
    """Index files, folders and collections as a corpus.

    Run it again to finish an interrupted build, or with no PATH to update the corpus from the paths
    that it remembers. The settings are encoder, pooling, passage_prefix, question_prefix and
    max_characters.
    """
    counts = graphqa.index_documents(paths, out, **arguments)
    if as_json:
        say(json.dumps(counts))
        return
    say(
        "{passages:,} passages and {entities:,} entities from {files:,} files. Read {files_read:,} "
        "files, removed {files_removed:,}, skipped {files_skipped:,}, and embedded "
        "{passages_embedded:,} passages.".format(**counts)
    )
    if counts["vectors_cut"]:
        say(
            f"The vectors of {counts['vectors_cut']:,} long passages cover only their beginnings; "
            "BM25 and the graph cover all of them."
        )
    say(f"Wrote {out}. Next: graphqa search --corpus {quoted(out)} --question TEXT")
