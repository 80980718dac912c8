"""`graphqa index-triples`, `graphqa index-conceptnet` and `graphqa paths`."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

import graphqa
from graphqa.cli import options
from graphqa.storage.formats import check_output_file

if TYPE_CHECKING:
    from graphqa.knowledge.linking import Match
    from graphqa.knowledge.paths import ConceptPath, Strategy


_file = click.argument("file", type=click.Path(exists=True, dir_okay=False, path_type=Path))
_columns = click.option(
    "--columns",
    metavar="ROLES",
    help="What each column holds, such as head,relation,tail; also weight or skip. Or the "
    "headings of those three.",
)


@click.command("index-triples")
@_file
@options.out("KNOWLEDGE")
@_columns
@options.encoding
@options.overwrite
def index_triples(file: Path, out: Path, **arguments: Any) -> None:
    """Index your own knowledge graph.

    FILE is a table parted by tabs, commas, semicolons or bars, or RDF as Turtle, N-Triples, N3,
    N-Quads, TriG, RDF/XML or JSON-LD; gzipped or not.
    """
    graph = graphqa.index_triples(file, out, **arguments)
    click.echo(
        f"Indexed {graph.num_triples:,} triples of {len(graph.relations) // 2:,} relations between "
        f"{graph.num_entities:,} entities in {out}.\n"
        f"Next: graphqa ask QUESTION --knowledge {options.quoted(out)}"
    )


@click.command("index-conceptnet")
@_file
@options.out("INDEX")
@_columns
@options.encoding
@options.overwrite
def index_conceptnet(file: Path, out: Path, **arguments: Any) -> None:
    """Index ConceptNet, or triples of English words like its own.

    FILE is the official dump, or rows of relation, head and tail parted by tabs; gzipped or not.
    """
    graph = graphqa.index_conceptnet(file, out, **arguments)
    click.echo(
        f"Indexed {graph.num_triples:,} triples between {graph.num_concepts:,} concepts in {out}.\n"
        f"Next: graphqa paths --conceptnet {options.quoted(out)} --question TEXT --context TEXT"
    )


@click.command("paths")
@click.option(
    "--conceptnet",
    "index",
    type=options.PATH,
    required=True,
    metavar="INDEX",
    help="What index-conceptnet wrote.",
)
@click.option("--question", help="One question, whose paths are shown.")
@click.option("--context", help="The text that the question is about.")
@options.as_json
@click.option(
    "--input",
    "data",
    type=options.PATH,
    metavar="INPUT",
    help="A data file or a NarrativeQA folder.",
)
@click.option(
    "--out", type=options.PATH, metavar="FILE.jsonl", help="Where the paths of --input go."
)
@options.reading
@options.overwrite
@click.option(
    "--match",
    type=click.Choice(["exact", "phrase"]),
    default="exact",
    show_default=True,
    help="phrase also finds concepts of several words, and inflected forms.",
)
@click.option(
    "--strategy",
    type=click.Choice(["paths", "random", "single-hop"]),
    default="paths",
    show_default=True,
    help="The paper's tree search, or one of its comparisons.",
)
@click.option(
    "--jobs",
    type=click.IntRange(min=1),
    default=1,
    metavar="N",
    help="Search this many contexts at once.",
)
def paths(
    index: Path,
    question: str | None,
    context: str | None,
    as_json: bool,
    data: Path | None,
    out: Path | None,
    overwrite: bool,
    match: "Match",
    strategy: "Strategy",
    jobs: int,
    **reading: Any,
) -> None:
    """Select the ConceptNet paths that link a question to its context.

    Give --question and --context to see one question's, or --input and --out to write them all.
    """
    if question is not None and context is not None and not (data or out or any(reading.values())):
        selected = graphqa.ConceptNet.load(index).paths(
            question, context, match=match, strategy=strategy
        )
        if as_json:
            click.echo(json.dumps({"paths": [path._asdict() for path in selected]}))
        elif selected:
            _print_trees(selected)
        else:
            hint = " --match phrase finds more concepts." if match == "exact" else ""
            click.echo(f"No path links the question to the context.{hint}")
    elif data and out and question is None and context is None:
        check_output_file(out, [data])
        graph = graphqa.ConceptNet.load(index)
        examples = graphqa.read_examples(data, **reading)
        count = graphqa.write_paths(
            graph, examples, out, match=match, strategy=strategy, jobs=jobs, overwrite=overwrite
        )
        if as_json:
            click.echo(json.dumps({"examples": count, "out": str(out)}))
        else:
            click.echo(f"Wrote the paths of {count:,} examples to {out}.")
    else:
        raise click.UsageError("Give either --question and --context, or --input and --out.")


def _print_trees(selected: Sequence["ConceptPath"]) -> None:
    """One tree for each root, with a path's score at its leaf."""
    from rich.console import Console
    from rich.text import Text
    from rich.tree import Tree

    def shown(name: str, style: str = "bold") -> Text:
        return Text(options.printable(name), style)

    roots = {path.concepts[0]: Tree(shown(path.concepts[0])) for path in selected}
    branches: dict[tuple[str, ...], Tree] = {(concept,): tree for concept, tree in roots.items()}
    for concepts, relations, score in selected:
        for length, relation in enumerate(relations, 2):
            prefix = concepts[:length]
            if prefix not in branches:
                label = Text.assemble(shown(relation, "cyan"), " ", shown(prefix[-1]))
                if prefix == concepts:
                    label.append(f"  {score:.3g}", "dim")
                branches[prefix] = branches[prefix[:-1]].add(label)
    for tree in roots.values():
        Console().print(tree)
