"""The date in a field or in a name."""

import datetime
import re
from collections.abc import Iterable

_MONTHS = "jan feb mar apr may jun jul aug sep oct nov dec".split()  # noqa: SIM905
_MONTH = (
    r"(?<![a-z])(?P<month>jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?"
    r"|aug(?:ust)?|sep(?:t|tember)?|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?)"
)
_YEAR, _DAY = r"(?P<year>1[5-9]\d\d|20\d\d)", r"(?P<day>\d\d?)(?:st|nd|rd|th)?"
_GAP = r"[-_ ,.]{0,3}"
# The most exact first. `01/02/2024` may be in either order, so it gives its year alone.
_FORMS = [
    re.compile(rf"(?<!\d){form}(?!\d)", re.IGNORECASE)
    for form in (
        rf"{_YEAR}(?P<mark>[-_./ ])(?P<month>\d\d?)(?P=mark)(?P<day>\d\d?)",
        r"(?P<year>19\d\d|20\d\d)(?P<month>\d\d)(?P<day>\d\d)(?:\d{4}|\d{6})?",
        rf"{_DAY}{_GAP}(?:of )?{_MONTH}{_GAP}{_YEAR}",
        rf"{_MONTH}{_GAP}{_DAY}(?!\d){_GAP}{_YEAR}",
        rf"(?P<day>\d\d?)\.(?P<month>\d\d?)\.{_YEAR}",
        rf"(?P<day>1[3-9]|[23]\d)[-/](?P<month>\d\d?)[-/]{_YEAR}",
        rf"(?P<month>\d\d?)[-/](?P<day>1[3-9]|[23]\d)[-/]{_YEAR}",
        rf"{_YEAR}[-_./](?P<month>\d\d)",
        rf"{_MONTH}{_GAP}{_YEAR}",
        rf"{_YEAR}{_GAP}{_MONTH}(?![a-z])",
        rf"(?<![a-z]){_YEAR}",
    )
]
_ANY_YEAR = re.compile(_YEAR)
_DATE_FIELDS = ["date", "published", "published_at", "publish_date", "publishdate", "pubdate"]
_DATE_FIELDS += ["publication_date", "created", "created_at", "release date", "timestamp", "year"]


def iso_date(text: str) -> str | None:
    """The first date in a text, as exact as it is given: `2021`, `2021-04` or `2021-04-05`."""
    for form in _FORMS if _ANY_YEAR.search(text) else ():
        for match in form.finditer(text):
            found = match.groupdict()
            month = found.get("month", "1").lower()
            number = int(month) if month.isdecimal() else _MONTHS.index(month[:3]) + 1
            try:
                date = datetime.date(int(found["year"]), number, int(found.get("day", 1)))
            except ValueError:
                continue
            return date.isoformat()[: 10 if "day" in found else 7 if "month" in found else 4]
    return None


def fields_date(fields: Iterable[tuple[str, str]]) -> str | None:
    """The date that a document's own fields give it."""
    values = dict(fields)
    dates = (iso_date(values[name]) for name in _DATE_FIELDS if name in values)
    return next(filter(None, dates), None)
