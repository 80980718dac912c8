"""Options and ways of printing that several commands share."""

import json
import os
import re
import shlex
import sys
from collections.abc import Callable, Mapping
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from typing import Any

import click

PATH = click.Path(path_type=Path)
_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def _parse_settings(ctx: click.Context, option: click.Parameter, pairs: tuple[str, ...]) -> Any:
    for pair in pairs:
        if "=" not in pair:
            raise click.BadParameter(f"'{pair}' should be KEY=VALUE, such as epochs=5.")
    return dict(pair.split("=", 1) for pair in pairs)


def _parse_filter(ctx: click.Context, option: click.Parameter, pairs: tuple[str, ...]) -> Any:
    """A key that is given several times may have any of its values."""
    values: dict[str, list[str]] = {}
    for pair in pairs:
        key, equals, value = pair.partition("=")
        if not equals:
            raise click.BadParameter(f"'{pair}' should be KEY=VALUE, such as after=2024-01-01.")
        values.setdefault(key, []).append(value)
    return {key: given if given[1:] else given[0] for key, given in values.items()} or None


def _import_files(ctx: click.Context, option: click.Parameter, paths: tuple[Path, ...]) -> None:
    for path in paths:
        spec = spec_from_file_location(f"graphqa_code_{path.stem}", path)
        if spec is None or spec.loader is None:
            raise click.BadParameter(f"{path} is no Python file.")
        sys.modules[spec.name] = module = module_from_spec(spec)
        spec.loader.exec_module(module)


code = click.option(
    "--code",
    multiple=True,
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    metavar="FILE.py",
    callback=_import_files,
    expose_value=False,
    help="Import this file first, for the parts that it registers.",
)
device = click.option("--device", metavar="NAME", help="Such as cpu or cuda:1. Else a GPU, if any.")
encoding = click.option("--encoding", metavar="NAME", help="Such as cp1252, if not Unicode.")
settings = click.option(
    "--set",
    "settings",
    multiple=True,
    metavar="KEY=VALUE",
    callback=_parse_settings,
    help="Change a setting of the recipe; `graphqa recipes NAME` lists them.",
)
where = click.option(
    "--where",
    multiple=True,
    metavar="KEY=VALUE",
    callback=_parse_filter,
    help="Only passages with this path (a glob), date (after, before) or field.",
)
recipe = click.option("--recipe", metavar="NAME", help="A shipped recipe, or a TOML file.")
conceptnet = click.option(
    "--conceptnet", type=PATH, metavar="INDEX", help="What index-conceptnet wrote."
)
knowledge = click.option(
    "--knowledge", type=PATH, metavar="KNOWLEDGE", help="What index-triples wrote."
)
corpus = click.option("--corpus", type=PATH, metavar="CORPUS", help="What index-documents wrote.")
as_json = click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
overwrite = click.option("--overwrite", is_flag=True, help="Replace --out if it exists.")


def out(metavar: str) -> Callable[[Any], Any]:
    return click.option("--out", type=PATH, required=True, metavar=metavar, help="Where to write.")


def reading(command: Any) -> Any:
    """The options of `read_examples`."""
    for option in (
        code,
        encoding,
        click.option("--skip-invalid", is_flag=True, help="Count invalid examples and go on."),
        click.option("--format", metavar="NAME", help="The format, if the fields do not tell."),
        click.option("--split", metavar="NAME", help="The part of a folder, such as BEIR's."),
    ):
        command = option(command)
    return command


def say(*lines: str) -> None:
    """Prints a result; under `torchrun`, only once."""
    if os.environ.get("RANK", "0") == "0":
        click.echo("\n".join(lines))


def printable(text: str) -> str:
    """A document, or the name of one, must not be able to steer the terminal."""
    return _CONTROLS.sub("\ufffd", text)


def quoted(path: Path) -> str:
    return shlex.quote(str(path))


def say_metrics(metrics: Mapping[str, Any], as_json: bool) -> None:
    if as_json:
        say(json.dumps(metrics))
        return
    columns = {"all": metrics, **metrics.get("by_type", {})}
    rows = [["", *map(printable, columns)]] if len(columns) > 1 else []
    for name in (name for name in metrics if name != "by_type"):
        style = "{:,}" if name == "examples" else "{:.2f}"
        rows.append([name, *(style.format(c[name]) if name in c else "" for c in columns.values())])
    width = max(len(cell) for row in rows for cell in row[1:]) + 2
    first = max(len(row[0]) for row in rows)
    say(*(row[0].ljust(first) + "".join(cell.rjust(width) for cell in row[1:]) for row in rows))
