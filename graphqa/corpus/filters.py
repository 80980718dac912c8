"""Which passages a search may give: by path, by date and by their documents' own fields."""

import os
import re
from collections.abc import Mapping
from datetime import date
from typing import Any

import numpy as np

from graphqa.corpus.index import CorpusIndex
from graphqa.corpus.listing import matches
from graphqa.corpus.rows import days, label
from graphqa.errors import GraphQAError

Where = Mapping[str, Any]
_DATE = re.compile(r"\d{4}(-\d\d(-\d\d)?)?")


def passing(index: CorpusIndex, where: Where) -> np.ndarray:
    """For every passage, whether it meets each condition. Of a list of values, any one will do."""
    passes = np.ones(len(index), bool)
    for key, wanted in where.items():
        name, meets = key.strip().lower(), np.zeros(len(index), bool)
        for value in wanted if isinstance(wanted, list | tuple | set) else [wanted]:
            meets |= _meeting(index, name, str(value))
        passes &= meets
    return passes


def _meeting(index: CorpusIndex, name: str, value: str) -> np.ndarray:
    meets = np.zeros(len(index), bool)
    if name == "path":
        shared = os.path.commonprefix([*index.files])  # noqa: RUF071 - it is cut at a separator
        above = shared.rpartition(os.sep)[0].rfind(os.sep) + 1
        for source, span in index.files.items():
            meets[span.start : span.stop] = matches(value, source, source[above:])
    elif name in ("after", "before", "date"):
        (start, end), (first, last) = _period(name, value), index.dates.T
        within = (first <= end) & (last >= start)
        meets = (first > 0) & {"after": last > end, "before": first < start, "date": within}[name]
    elif name == "id":
        meets[index.numbers(value)] = True
    else:
        places = np.flatnonzero(index.labels == label(name, value))
        meets[np.searchsorted(index.label_starts, places, side="right") - 1] = True
        if not len(places) and name != "title" and label(name) not in index.labels:
            raise GraphQAError(
                f"No document has a field '{name}'. Filter by path, after, before, date, title, "
                "id, or a field of the documents' front matter or records."
            )
    return meets


def _period(name: str, value: str) -> tuple[int, int]:
    day = re.split("[ T]", value.strip())[0]
    try:
        date.fromisoformat(f"{day}-01-01"[:10] if _DATE.fullmatch(day) else "")
    except ValueError:
        raise GraphQAError(
            f"{name}={value} gives no date. Write it as 2021, 2021-04 or 2021-04-05."
        ) from None
    return days(day)
