"""Getting things and seeing what is there: `download`, `info` and `recipes`."""

import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import click

import graphqa
from graphqa.cli import options
from graphqa.cli.options import say
from graphqa.datasets.downloads import SOURCES


@click.command()
@click.argument("name", type=click.Choice(list(SOURCES)))
@options.out("DIR")
@click.option("--mirror", metavar="URL", help="A server that has the same paths as the source.")
def download(name: str, out: Path, mirror: str | None) -> None:
    """Fetch a whole data set, or an encoder of the papers."""
    say(*(f"Ready: {path}" for path in graphqa.download(name, out, mirror=mirror)))


@click.command()
@click.argument("path")
@options.as_json
def info(path: str, as_json: bool) -> None:
    """Describe a store, a run, an index or a corpus."""
    found = graphqa.info(path)
    say(json.dumps(found) if as_json else options.printable("\n".join(_lines(found))))


@click.command()
@click.argument("name", required=False)
@options.code
@options.as_json
def recipes(name: str | None, as_json: bool) -> None:
    """List the recipes, or the settings of one as a TOML file to start from."""
    found: dict[str, Any] = graphqa.recipes() if name is None else graphqa.recipe_settings(name)
    if as_json:
        say(json.dumps(found))
    elif name is None:
        say(*(f"{recipe:<12} {description}" for recipe, description in found.items()))
    else:
        for key, setting in found.items():
            say(
                f"# {setting['help']}",
                f"{json.dumps(key) if '.' in key else key} = {json.dumps(setting['value'])}",
            )


def _lines(fields: Mapping[str, Any], indent: str = "") -> Iterator[str]:
    for name, value in fields.items():
        if isinstance(value, dict):
            yield f"{name}:"
            yield from _lines(value, "  ")
        else:
            style = {int: "{:,}", float: "{:.4g}"}.get(type(value), "{}")
            yield f"{indent + name:<28} {style.format(value)}"
