"""Progress bars. They go to standard error, and only once a command has turned them on."""

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress

logger = logging.getLogger(__name__)
console = Console(stderr=True)

_SECONDS_BETWEEN_LINES = 30


@contextmanager
def progress(label: str, total: int | None = None) -> Iterator[Callable[[int], None]]:
    """Yields a function to call with each amount of work done.

    A terminal gets a bar; a log file gets a line now and then.
    """
    animated = console.is_terminal and logger.isEnabledFor(logging.INFO)
    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    with Progress(*columns, console=console, transient=True, disable=not animated) as bar:
        task = bar.add_task(label, total=total)
        done, last_line = 0, time.monotonic()

        def advance(amount: int) -> None:
            nonlocal done, last_line
            done += amount
            bar.advance(task, amount)
            if not animated and time.monotonic() - last_line > _SECONDS_BETWEEN_LINES:
                logger.info("%s: %s%s", label, f"{done:,}", f" of {total:,}" if total else "")
                last_line = time.monotonic()

        yield advance
