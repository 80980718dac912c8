"""The `graphqa` command. Each subcommand parses, calls one public function, and prints."""

import logging
import os
import sys
from typing import Any

import click

from graphqa.cli import answers, building, files, indexing, knowledge, predicting, training
from graphqa.cli.allocator import collect_rarely, keep_freed_memory
from graphqa.cli.options import printable
from graphqa.errors import GraphQAError


class _Commands(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except GraphQAError as error:
            raise click.ClickException(printable(str(error))) from error
        except BrokenPipeError:
            raise  # click ends quietly, as befits `graphqa ... | head`
        except OSError as error:
            place = f"{error.filename}: " if error.filename else ""
            raise click.ClickException(printable(f"{place}{error.strerror or error}.")) from error


class _ToStandardError(logging.Handler):
    """Looks the stream up for each line, because a progress bar replaces it while it shows."""

    def emit(self, record: logging.LogRecord) -> None:
        click.echo(printable(self.format(record)), err=True)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="graphqa")
@click.pass_context
def main(ctx: click.Context) -> None:
    """Multi-hop question answering on PyTorch Geometric graphs. Try `graphqa demo`."""
    logger = logging.getLogger("graphqa")
    logger.handlers = [_ToStandardError()]
    logger.setLevel(logging.INFO if os.environ.get("RANK", "0") == "0" else logging.ERROR)
    keep_freed_memory()
    if ctx.invoked_subcommand in ("ask", "search", "serve"):
        collect_rarely()
    if hasattr(sys.stdout, "reconfigure"):  # output that is redirected on Windows may be cp1252
        sys.stdout.reconfigure(errors="backslashreplace")


for module in (answers, building, files, indexing, knowledge, predicting, training):
    for command in vars(module).values():
        if isinstance(command, click.Command):
            main.add_command(command)
