"""What formatting says beyond the characters: picture fonts, scripts and formats of numbers."""

import re
from collections.abc import Iterable
from decimal import ROUND_HALF_UP, Decimal, localcontext
from itertools import groupby

from graphqa.documents.outline import lowered, raised

# Text, after 1 if it is raised, -1 if it is lowered, or else 0.
Run = tuple[int, str]

# Adobe's Symbol encoding, from 0x20 and from 0xA0. Parts of tall brackets are spaces.
_SYMBOL = dict(
    enumerate(
        " !∀#∃%&∋()∗+,−./0123456789:;<=>?≅ΑΒΧΔΕΦΓΗΙϑΚΛΜΝΟΠΘΡΣΤΥςΩΞΨΖ[∴]⊥_"
        "‾αβχδεφγηιϕκλμνοπθρστυϖωξψζ{|}∼",
        0x20,
    )
) | dict(
    enumerate(
        "€ϒ′≤⁄∞ƒ♣♦♥♠↔←↑→↓°±″≥×∝∂•÷≠≡≈…  ↵ℵℑℜ℘⊗⊕∅∩∪⊃⊇⊄⊂⊆∈∉∠∇®©™∏√⋅¬∧∨⇔⇐⇑⇒⇓"
        "◊⟨®©™∑           ⟩∫            ",
        0xA0,
    )
)
_DINGBATS = {
    "wingdings": dict(
        zip(
            '"(*CDJKLlmnopqrsuvw\x9e\x9f\xa1\xa7\xa8\xab\xd8\xdf\xe0\xe1\xe2\xe7\xe8\xe9\xea'
            "\xef\xf0\xfb\xfcx\xfd\xfe".encode("latin-1"),
            "✂☎✉👍👎☺😐☹●○■☐☐☐☐◆◆◆◆••○▪☐★➢←→↑↓←→↑↓⇦⇨✗✓☒☒☑",
            strict=True,
        )
    ),
    "wingdings2": dict(zip(b"OPQRST*\xa3\x97\x98\x99", "✗✓☒☑☒☒☐☐•●○", strict=True)),
    "wingdings3": {},
    "webdings": dict(zip(b"acr", "✓☐✗", strict=True)),
}


def in_font(text: str, font: str) -> str:
    """Such a font's letters are stored as ASCII or from U+F020. An unknown picture is U+FFFD."""
    name = font.lower().replace(" ", "").removesuffix("-regular").removesuffix("mt")
    table = _SYMBOL if name == "symbol" else _DINGBATS.get(name)
    if table is None:
        return text
    return "".join(
        table.get(ord(c) & 0xFF, "\ufffd") if ord(c) >> 8 in (0, 0xF0) and not c.isspace() else c
        for c in text.replace("\uf020", " ")
    )


def from_runs(runs: Iterable[Run]) -> str:
    """With scripts and check boxes written as plain text writes them."""
    shown = groupby((run for run in runs if run[1]), lambda run: run[0])
    parts = [(shift, "".join(text for _, text in group)) for shift, group in shown]
    texts = ["", *(text for _, text in parts), ""]
    text = "".join(
        raised(text, after) if shift > 0 else lowered(text, before, after) if shift else text
        for (shift, text), before, after in zip(parts, texts, texts[2:], strict=False)
    )
    return re.sub("([☐☑☒]) ?", lambda box: "[ ] " if box[1] == "☐" else "[x] ", text)


def shown_number(value: float, code: str) -> str:
    """As a spreadsheet shows it in a format such as `0.0%` or `#,##0 "kg"`, with its minus sign."""
    sections = re.findall(r'(?:"[^"]*"|\\.|[^;])+', code) or [""]
    section = re.sub(r"\[\$([^\]-]*)[^\]]*\]", r'"\1"', sections[0])
    tokens = re.findall(r'"[^"]*"|\[.*?\]|[\\_*].|General|[#0?.][#0?,.]*|.', section)
    digits = [token for token in tokens if token[0] in "#0?." or token == "General"]
    if not digits or {"E", "e", "/"} & set(tokens) or re.search(r"\[[<>=]", code):
        return f"{value:.15g}"
    # A comma after the last digit divides by a thousand, which a literal such as "k" then says.
    thousands = len(digits[-1]) - len(digits[-1].rstrip(","))
    amount = Decimal(f"{abs(value):.15g}").scaleb(2 * ("%" in tokens) - 3 * thousands)
    whole, _, fraction = "".join(digits).rstrip(",").partition(".")
    with localcontext(rounding=ROUND_HALF_UP):
        text = format(amount, f"{',' * (',' in whole)}.{len(fraction)}f")
    text = f"{amount:f}" if "General" in digits else text.zfill(whole.count("0"))
    if fraction:
        text = re.sub(f"\\.?0{{0,{len(fraction) - fraction.count('0')}}}$", "", text)
    shown = []
    for index in reversed(range(len(tokens))):
        if (token := tokens[index]) in digits:
            # As in a telephone number, each group takes its own digits and the first the rest.
            at = 0 if index == tokens.index(digits[0]) else -len(token)
            shown.append(text[at:])
            text = text[:at]
        elif token[0] not in "[_*":
            shown.append(token.strip('"').removeprefix("\\"))
    return "-" * (value < 0) + "".join(reversed(shown)).strip()
