"""Dates and amounts in English text, in forms that can be put in order."""

import re
from typing import NamedTuple

from graphqa.text.tokens import stop_words

_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_DATE = re.compile(
    r"\b(?:(?P<day>\d\d?)\w{0,2} )?"
    rf"(?:(?P<month>{'|'.join(_MONTHS)})[a-z]{{0,6}}\.? ?,? "
    r"(?:(?P<late_day>\d\d?)\w{0,2} ?,? )?)?"
    r"(?P<year>[12]\d{3})(?:-(?P<iso_month>[01]\d)-(?P<iso_day>[0-3]\d))?\b",
    re.IGNORECASE,
)
_MULTIPLES = {"thousand": 1e3, "k": 1e3, "million": 1e6, "m": 1e6, "billion": 1e9, "bn": 1e9}
_AMOUNT = re.compile(
    r"(?P<currency>[$€£¥] ?)?(?<![\w.,])(?P<number>[-−]?\d+(?:,\d{3})*(?:\.\d+)?)(?![.,]?\d)"
    r"(?: ?(?P<multiple>thousand|million|billion|bn|k|(?(currency)m|(?!)))\b)?"
    r"[ -]?(?P<unit>%|°? ?[^\W\d_]+[²³]?(?:/\w+| per \w+)?)?",
    re.IGNORECASE,
)
# The size of each unit, with its names. Units that are not here compare only with themselves.
_SIZES = {
    "weight": {
        "mg milligram": 1e-6, "g gram": 1e-3, "kg kilo kilogram": 1, "t tonne": 1e3,
        "oz ounce": 0.02835, "lb pound": 0.4536,
    },
    "length": {
        "mm millimetre millimeter": 1e-3, "cm centimetre centimeter": 0.01, "m metre meter": 1,
        "km kilometre kilometer": 1e3, "inch inche": 0.0254, "ft foot feet": 0.3048,
        "yd yard": 0.9144, "mi mile": 1609.3,
    },
    "duration": {
        "ms millisecond": 1e-3, "s sec second": 1, "min minute": 60, "h hr hour": 3600,
        "day": 86_400, "week": 604_800, "month": 2_629_800, "year": 31_557_600,
    },
    "speed": {"km/h kph": 1, "mph": 1.6093, "m/s": 3.6, "knot": 1.852},
    "volume": {"ml millilitre milliliter": 1e-3, "l litre liter": 1},
    "memory": {"kb kilobyte": 1, "mb megabyte": 1e3, "gb gigabyte": 1e6, "tb terabyte": 1e9},
    "power": {"w watt": 1, "kw kilowatt": 1e3, "hp horsepower": 745.7},
}  # fmt: skip
_UNITS = {
    name: (dimension, size)
    for dimension, units in _SIZES.items()
    for names, size in units.items()
    for name in names.split()
}
_DIMENSIONS = {"volume": "capacity", "memory": "capacity"}  # as a question would call them
_CURRENCIES = {"dollar": "$", "usd": "$", "euro": "€", "eur": "€", "gbp": "£", "yen": "¥"}


class Amount(NamedTuple):
    """Two amounts can be compared if they have one `unit`.

    Attributes:
        dimension: Such as `weight` or `price`; empty if the unit is not known.
    """

    value: float
    unit: str
    dimension: str


def date_in(answer: str, text: str) -> tuple[int, ...]:
    """The year, month and day, as far as the answer gives them, if the text holds that year."""
    date = _DATE.search(answer)
    if date is None or date["year"] not in text:
        return ()
    month = _MONTHS.index(date["month"].lower()) + 1 if date["month"] else date["iso_month"]
    day = month and (date["day"] or date["late_day"] or date["iso_day"])
    return tuple(int(part) for part in (date["year"], month, day) if part)


def amount_in(answer: str, text: str) -> Amount | None:
    """The answer's first number, with the unit that the text gives it. `1 h 30 min` is one."""
    if not (said := _AMOUNT.search(answer)):
        return None
    starts = (max(text.find(answer), 0), 0)
    found = (each for at in starts for each in _AMOUNT.finditer(text, at and at - 1))
    if not (written := next((each for each in found if each["number"] == said["number"]), None)):
        return None
    amount = _amount(written)
    if (rest := _AMOUNT.match(text, written.end() + 1)) and amount.unit:
        more = _amount(rest)
        return amount._replace(value=amount.value + more.value) if more[1:] == amount[1:] else None
    return amount


def _amount(written: re.Match[str]) -> Amount:
    value = float(written["number"].replace(",", "").replace("−", "-"))
    value *= _MULTIPLES.get((written["multiple"] or "").lower(), 1)
    unit = (written["unit"] or "").lower()
    unit = unit if unit in _UNITS else unit.removesuffix("s")
    if currency := (written["currency"] or "").strip() or _CURRENCIES.get(unit):
        return Amount(value, currency, "price")
    if unit in _UNITS:
        dimension, size = _UNITS[unit]
        return Amount(value * size, dimension, _DIMENSIONS.get(dimension, dimension))
    return Amount(value, "" if unit in stop_words() else unit, "")
