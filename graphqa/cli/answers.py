"""Answers with their reasons: `ask`, `serve`, `explain` and `demo`."""

import json
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import asdict
from itertools import groupby
from pathlib import Path
from textwrap import fill, indent, shorten
from typing import Any

import click

import graphqa
from graphqa.cli import indexing, options
from graphqa.cli.options import PATH, printable, say
from graphqa.errors import GraphQAError

_WIDTH, _NEAREST_CHARACTERS = 96, 280
_Turn = tuple[str, str]  # a question and its answer


def _corpus_options(command: Any) -> Any:
    """The arguments of `Corpus`."""
    for option in (
        options.device,
        options.code,
        options.encoding,
        options.settings,
        options.conceptnet,
        indexing.include_ignored,
        indexing.exclude,
        click.option(
            "--threshold",
            type=click.FloatRange(0, 1),
            metavar="P",
            help="The least confidence, from 0 to 1, at which an answer is given.",
        ),
        click.option("--retriever", metavar="R", help="graph, bm25, dense, hybrid or a RUN."),
        click.option("--run", metavar="RUN", help="Else the pretrained reader."),
    ):
        command = option(command)
    return command


@click.command()
@click.argument("words", metavar="[QUESTION] PATH...", nargs=-1)
@click.option("--html", type=PATH, metavar="FILE", help="Write a page that explains the answer.")
@options.where
@options.knowledge
@_corpus_options
@options.as_json
def ask(words: tuple[str, ...], as_json: bool, **arguments: Any) -> None:
    """Answer a question from files, folders, a CORPUS, a KNOWLEDGE, or both kinds.

    With no question, read one from each line of the input, keeping everything loaded. A served
    model is then also told the last question and its answer, unless an empty line follows them.
    """
    given = _given(arguments)
    # Unlike `Path.exists`, this takes a question that is too long to be a file's name.
    has_files = any(map(os.path.exists, words))
    if "knowledge" in given and not has_files:
        _ask_knowledge(words, given, as_json)
        return
    if not words:
        raise click.UsageError("Name the files, the folder or the CORPUS to answer from.")
    if os.path.exists(words[0]):  # noqa: PTH110
        html, where = given.pop("html", None), given.pop("where", None)
        corpus = graphqa.Corpus(words, **given)

        def answer(question: str, last: _Turn | None) -> _Turn:
            found = corpus.ask(question, html=html, where=where, after=last)
            _say_answer(found, html, as_json)
            return question, found.answer or ""

        _prompt(answer, as_json)
        return
    if len(words) == 1:
        raise click.UsageError(
            f"{words[0]!r:.80} is no file or folder. If it is the question, name the files, the "
            "folder or the CORPUS after it."
        )
    _say_answer(graphqa.ask(words[0], words[1:], **given), given.get("html"), as_json)


@click.command()
@click.argument("paths", metavar="PATH...", nargs=-1, required=True, type=PATH)
@click.option("--stdio", is_flag=True, help="Speak MCP on the standard streams.")
@click.option("--port", type=click.IntRange(0, 65535), metavar="N", help="Else 8431; 0 for any.")
@options.knowledge
@_corpus_options
def serve(paths: tuple[Path, ...], stdio: bool, port: int | None, **arguments: Any) -> None:
    """Keep files, folders or a CORPUS loaded, for a browser and for MCP clients.

    It listens on 127.0.0.1 alone, with a page at / and MCP at /mcp, and follows changes to files.
    """
    if stdio and port is not None:
        raise click.UsageError("--stdio listens on no port. Leave one of the two out.")
    graphqa.serve(paths, stdio=stdio, **_given(arguments | {"port": port}))


@click.command()
@click.argument("run")
@click.argument("input", type=PATH)
@click.option("--id", required=True, metavar="ID", help="The example to explain.")
@options.out("FILE.html")
@options.settings
@options.reading
@options.device
def explain(run: str, input: Path, id: str, out: Path, **arguments: Any) -> None:
    """Write a page that shows how one example is answered."""
    graphqa.explain_answer(run, input, id, out, **arguments)
    say(f"Wrote {out}. Open it in a browser.")


@click.command()
@click.option("--out", type=PATH, metavar="DIR", help="Keep the data, graphs, runs and a page.")
@options.settings
@options.code
@options.device
@options.as_json
def demo(out: Path | None, as_json: bool, **arguments: Any) -> None:
    """Generate a multi-hop set, fit a model, and show an answer."""
    found = graphqa.demo(out, **arguments)
    if as_json:
        say(json.dumps(found))
        return
    say(
        f"Accuracy on {found['examples']} new questions: {found['accuracy']:.0f}%. With the graph "
        f"off: {found['accuracy_without_graph']:.0f}%. By chance: {found['chance']:.1f}%.",
        "",
        found["question"],
        *map(_indented, found["evidence"]),
        f"Answer: {found['answer']} (gold: {found['gold']})",
    )


def _given(arguments: dict[str, Any]) -> dict[str, Any]:
    return {name: v for name, v in arguments.items() if v or type(v) in (int, float)}


def _ask_knowledge(words: tuple[str, ...], given: dict[str, Any], as_json: bool) -> None:
    unused = [f"--{name}" for name in given.keys() - {"knowledge", "run", "settings", "device"}]
    if unused := [*map(repr, words[1:]), *sorted(unused)]:
        raise click.UsageError(
            "Without files or a CORPUS that exist, --knowledge takes one question, in quotes, and "
            f"has no use for {', '.join(unused)}."
        )
    if words:
        _say_entities(graphqa.ask_knowledge(words[0], **given), as_json)
        return
    place = given.pop("knowledge")
    graph = graphqa.KnowledgeGraph.load(place)
    if "run" in given:
        settings = given.pop("settings", {}) | {"knowledge": str(place)}
        given = {"run": graphqa.Run.load(given["run"], settings, device=given.get("device"))}
    _prompt(lambda q, _: _say_entities(graphqa.ask_knowledge(q, graph, **given), as_json), as_json)


def _say_entities(found: "graphqa.KnowledgeAnswer", as_json: bool) -> None:
    if as_json:
        say(json.dumps(asdict(found) | {"answered": found.answer is not None}))
        return
    if found.answers:
        say(click.style(printable("; ".join(found.answers)), bold=True))
    if found.triples:
        say("", *(_indented(" › ".join(triple)) for triple in found.triples))
    if found.note:
        say(printable(found.note))


def _prompt(answer: Callable[[str, _Turn | None], _Turn | None], as_json: bool) -> None:
    failed, last = False, None
    for question in map(str.strip, _questions()):
        if not question:
            last = None
            continue
        try:
            last = answer(question, last)
        except GraphQAError as error:  # one bad question must not cost the user all that is loaded
            click.echo(printable(f"Error: {error}"), err=True)
            failed = True
        if not as_json:
            say("")
    if failed:
        raise click.exceptions.Exit(1)


def _questions() -> Iterator[str]:
    if not sys.stdin.isatty():
        lines = (line.decode(sys.stdin.encoding, "replace") for line in sys.stdin.buffer)
        yield from (line.removeprefix("\ufeff") for line in lines)
        return
    click.echo("Type a question, or Ctrl-D to leave.", err=True)
    with suppress(ImportError):
        import readline  # noqa: F401  (gives `input` its history, where Python has it)
    with suppress(EOFError, KeyboardInterrupt):
        while True:
            yield input("? " if sys.stdout.isatty() else "")


def _say_answer(found: "graphqa.Answer", html: Path | None, as_json: bool) -> None:
    if html:
        click.echo(f"Wrote {html}. Open it in a browser.", err=True)
    if as_json:
        say(json.dumps(found.as_dict()))
        return
    if found.answer is None:
        say(printable(found.note), *(["", "The nearest passages:"] if found.evidence else []))
        for passage in found.evidence:
            opening = shorten(passage.text, _NEAREST_CHARACTERS, placeholder=" …")
            say("", _place(passage), _indented(opening))
        return
    is_composed = bool(found.unsupported) or any(cited.number for cited in found.citations)
    confidence = "" if is_composed else f"Confidence: {found.confidence:.0%}."
    say(click.style(printable(found.answer), bold=not is_composed))
    say(click.style(f"{confidence} {found.note}".strip(), dim=True))
    for place, cited in groupby(
        found.citations, lambda c: f"[{c.number}] " * bool(c.number) + _place(c)
    ):
        # A quotation is not shown twice.
        texts = [own.text for own in cited if own.text.rstrip() not in found.answer]
        say("", place, *map(_indented, texts))
    if found.paths:
        say("", "Common sense:", *(_indented(" › ".join(path.concepts)) for path in found.paths))


def _place(text: "graphqa.Evidence | graphqa.Citation") -> str:
    within = f", page {text.page}" if text.page else f":{text.line}" if text.line else ""
    trail = " › ".join(filter(None, [text.title, *text.headings]))
    return click.style(printable(text.source + within), fg="cyan") + printable(
        trail and f" ({trail})"
    )


def _indented(text: str) -> str:
    text = printable(text)
    if text.startswith(("```", "~~~")):
        return indent(text, "  ")
    return fill(" ".join(text.split()), _WIDTH, initial_indent="  ", subsequent_indent="  ")
