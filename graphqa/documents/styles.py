"""What a page's style does to the meaning of its text: it hides, strikes, raises or lowers it."""

import re
from collections import defaultdict
from collections.abc import Iterable
from typing import Literal

from lxml.html import HtmlElement

Effect = Literal["absent", "invisible", "struck", "raised", "lowered"]

_TAGS: dict[str, Effect] = {"sup": "raised", "sub": "lowered"}
_TAGS |= dict.fromkeys(("del", "s", "strike"), "struck")
_VALUES: dict[tuple[str, str], Effect] = {
    ("display", "none"): "absent",
    ("visibility", "hidden"): "invisible",
    ("text-decoration", "line-through"): "struck",
    ("vertical-align", "super"): "raised",
    ("vertical-align", "sub"): "lowered",
}
_DECLARATION = re.compile(
    r"(?<![\w-])(display|visibility|text-decoration|vertical-align)(?:-line)?\s*:([^;]*)"
)
_COMMENT = re.compile(r"/\*.*?(?:\*/|\Z)", re.DOTALL)
_NAME = re.compile(r"[.#][\w-]+")


class Styles:
    """Knows `style` attributes, and the page's own rules for a single class or id."""

    def __init__(self, sheets: Iterable[str]) -> None:
        self._rules: dict[str, set[tuple[str, str]]] = defaultdict(set)
        nesting = 0
        for rule in _COMMENT.sub("", "\n".join(sheets)).split("}"):
            *preludes, declarations = rule.split("{")
            nesting += len(preludes) - 1
            for selector in preludes[-1].rpartition(";")[2].split(",") if preludes else ():
                if nesting == 0 and re.fullmatch(rf"\s*\w*{_NAME.pattern}\s*", selector):
                    self._rules[selector.strip()] |= {*_DECLARATION.findall(declarations.lower())}
                elif "display" in declarations or "visibility" in declarations:
                    # A tab that a click shows, or a column on a wide screen, is part of the page.
                    for name in _NAME.findall(selector) if "none" not in declarations else ():
                        self._rules[name] |= {("display", "block"), ("visibility", "visible")}

    def effect(self, element: HtmlElement) -> Effect | None:
        if not element.attrib or element.get("role") == "tabpanel":
            return _TAGS.get(element.tag)
        names = [f"#{element.get('id')}", *(f".{n}" for n in element.get("class", "").split())]
        selectors = (tag + name for name in names for tag in ("", element.tag))
        ruled = [rule for selector in selectors for rule in self._rules.get(selector, ())]
        inline = _DECLARATION.findall(element.get("style", "").lower())
        for (name, word), effect in _VALUES.items() if inline or ruled else ():
            values = [v for n, v in inline if n == name][-1:] or [v for n, v in ruled if n == name]
            if values and all(word in value for value in values):
                return effect
        return _TAGS.get(element.tag)
