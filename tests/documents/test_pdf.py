"""PDF files, written here glyph by glyph."""

import random
from concurrent.futures import ThreadPoolExecutor

import pytest

from graphqa.documents.files import read_passages
from graphqa.errors import GraphQAError

BODY = "The pump draws water from the lower basin and lifts it up to the tank."


def at(x, y, *lines, size=10, font="F"):
    """Lines one below the other."""
    shown = " T* ".join(f"({line}) Tj" for line in lines)
    return f"BT /{font} {size} Tf {size * 1.2} TL {x} {y} Td {shown} ET "


def table(*rows, top=700, columns=(72, 200, 320)):
    return "".join(
        at(x, top - 20 * n, *cell.split("\n"), size=8)
        for n, row in enumerate(rows)
        for x, cell in zip(columns, row, strict=False)
        if cell
    )


def pdf(*pages, title="", catalog="", page="", trailer="", letters=""):
    """`F` is Times and `B` its bold. In `M`, the codes from A stand for `letters`."""
    codes = " ".join(
        f"<{65 + n:x}> <{text.encode('utf-16-be').hex()}>" for n, text in enumerate(letters.split())
    )
    mapping = f"begincmap {len(letters.split())} beginbfchar {codes} endbfchar endcmap"
    font = "<</Type/Font/Subtype/Type1/BaseFont/{}>>".format
    objects = [
        f"<</Type/Catalog/Pages 2 0 R{catalog}>>",
        f"<</Type/Pages/Count {len(pages)}/Kids[{{}}]>>".format(
            " ".join(f"{6 + 2 * n} 0 R" for n in range(len(pages)))
        ),
        f"<</Font<</F{font('Times-Roman')}/B{font('Times-Bold')}"
        f"/M{font('Courier/ToUnicode 5 0 R')}>>>>",
        f"<</Title({title})>>",
        f"<</Length {len(mapping)}>>stream\n{mapping}\nendstream",
    ]
    for stream in pages:
        objects += [
            f"<</Type/Page/Parent 2 0 R/MediaBox[0 0 612 792]/Resources 3 0 R{page}"
            f"/Contents {len(objects) + 2} 0 R>>",
            f"<</Length {len(stream)}>>stream\n{stream}\nendstream",
        ]
    body = "".join(f"{n} 0 obj\n{text}\nendobj\n" for n, text in enumerate(objects, 1))
    return f"%PDF-1.4\n{body}trailer<</Root 1 0 R/Info 4 0 R{trailer}>>\n%%EOF"


@pytest.fixture
def texts(read):
    return lambda *pages, **options: [p.text for p in read("p1.pdf", pdf(*pages, **options))]


def test_title_headings_and_lists(read):
    first = at(72, 720, "Wren lamp", size=20, font="B") + at(72, 690, BODY)
    first += at(72, 660, "1 Parts", size=13, font="B") + at(
        72, 640, "It has:", "- a wick", "- a base"
    )
    second = at(72, 720, "1.1 Wick", font="B") + at(72, 705, BODY)
    second += at(72, 670, "Care", size=13, font="B") + at(72, 650, BODY)
    passages = read("p1.pdf", pdf(first, second, title="Last year's report"))
    assert [(p.title, p.headings, p.page, p.text) for p in passages] == [
        ("Wren lamp", (), 1, BODY),
        ("Wren lamp", ("1 Parts",), 1, "It has:\n- a wick\n- a base"),
        ("Wren lamp", ("1 Parts", "1.1 Wick"), 2, BODY),
        ("Wren lamp", ("Care",), 2, BODY),
    ]


def test_a_bookmark_makes_a_heading_and_metadata_a_title(read):
    marks = "/Outlines<</First<</Title(Parts)/Dest[6 0 R/Fit]>>>>"
    [passage] = read("p1.pdf", pdf(at(72, 700, "2. Parts", BODY), title="Wren", catalog=marks))
    assert (passage.title, passage.headings, passage.text) == ("Wren", ("2. Parts",), BODY)


def test_scripts_and_accents(texts):
    up, down = "/F 7 Tf 4 Ts ({}) Tj /F 10 Tf 0 Ts", "/F 7 Tf -2 Ts ({}) Tj /F 10 Tf 0 Ts"
    scripts = f"(It holds 10) Tj {up.format(-6)} ( of CO) Tj {down.format(2)} (, or 101) Tj "
    scripts += f"{down.format(2)} (, since the 4) Tj {up.format('th')} (.) Tj"
    assert texts(f"BT /F 10 Tf 72 700 Td {scripts} ET") == [
        "It holds 10^-6 of CO2, or 101_2, since the 4th."
    ]
    accents = r"[(Fran) -55 (\313) 388 (cois Mu) -83 (\304) 416 (noz, Na) 27 (\310) 305 (\365m ^2)]"
    assert texts(f"BT /F 10 Tf 72 700 Td {accents} TJ ET") == ["François Muñoz, Naïm ^2"]


@pytest.mark.parametrize(
    ("end", "start", "joined"),
    [
        ("construc-", "tion", "construction"),
        ("Marrow-", "Quist", "Marrow-Quist"),
        ("1931-", "1954", "1931-1954"),
        ("twenty-", "five", "twenty-five"),
        ("low-", "lying", "low-lying"),
        ("state-of-", "the-art", "state-of-the-art"),
        ("pre-", "and", "pre- and"),
        ("MAIN-", "TENANCE", "MAINTENANCE"),
    ],
)
def test_hyphens(texts, end, start, joined):
    [text] = texts(at(72, 700, f"On the low-lying land, we saw {end}", f"{start} on that day."))
    assert f"we saw {joined} on" in text


COLUMNS = [
    [
        "The lamp was made in",
        "1931 by Odo Fell, who",
        "grew up in Tarn and",
        "never left the town.",
    ],
    ["The vase was blown by", "Mira Holt, who lived in", "the town of Vell."],
    ["The pump was cast in", "one piece and has run", "ever since that year."],
]


@pytest.mark.parametrize("count", [2, 3])
@pytest.mark.parametrize("across", [False, True])
def test_columns_are_read_one_by_one(texts, count, across):
    lines = [(n, c, line) for c in range(count) for n, line in enumerate(COLUMNS[c])]
    drawn = [
        at(72 + 130 * c, 700 - 12 * n, line) for n, c, line in (sorted if across else list)(lines)
    ]
    assert texts("".join(drawn)) == ["\n\n".join(map(" ".join, COLUMNS[:count]))]


def test_a_sentence_goes_on_past_running_heads_and_a_footnote(read):
    def page(number, *lines):
        head = "Waterworks" if number % 2 else "Mira Holt"
        return at(72, 760, head) + at(72, 700, *lines) + at(280, 40, f"Page {number} of 4")

    first = page(1, BODY, "After two rounds of judging by the council, the bridge was drawn by")
    first += at(72, 90, "The council met twice.", size=8)
    pages = [first, page(2, "Petra Sand in 1952. It still stands."), page(3, BODY), page(4, "Fin.")]
    passages = read("p1.pdf", pdf(*pages))
    assert passages[0].text.endswith("drawn by Petra Sand in 1952.\n\nThe council met twice.")
    assert [(p.page, p.text) for p in passages[1:]] == [
        (2, "It still stands."),
        (3, BODY),
        (4, "Fin."),
    ]


HEADER, RULE = ("Item", "Paid in", "Paid out"), "| Item | Paid in | Paid out |\n|---|\n"


def test_a_table_keeps_its_blanks_and_its_wrapped_cells(texts):
    rows = table(HEADER, ("Repair of\nthe roof", "", "340"), ("Lamp", "120", "in\nkind"))
    assert texts(rows) == [RULE + "| Repair of the roof |  | 340 |\n| Lamp | 120 | in kind |"]
    set_right = table(HEADER) + table(
        ("Roof", "", "3"), ("Lamp", "1"), top=680, columns=(72, 290, 400)
    )
    assert texts(set_right) == [RULE + "| Roof |  | 3 |\n| Lamp | 1 |  |"]


@pytest.mark.parametrize("repeated", [False, True])
def test_a_table_keeps_its_header_across_pages(texts, repeated):
    first = table(HEADER, ("Lamp", "120"), ("Roof", "", "340"), top=740)
    second = table(*[HEADER] * repeated, ("Coal", "", "60"), ("Oil", "", "5"), top=740)
    assert texts(first, second)[1] == RULE + "| Coal |  | 60 |\n| Oil |  | 5 |"


def test_tables_drawn_by_columns_or_set_at_the_foot_of_their_rows(texts):
    by_columns = at(72, 700, "Item", "Lamp", "Roof") + at(200, 700, "Paid in", "120")
    by_columns += at(320, 700, "Paid out", "", "340")
    assert texts(by_columns) == [RULE + "| Lamp | 120 |  |\n| Roof |  | 340 |"]
    wrapped = (
        table(HEADER) + at(72, 685, "Repair of", "the roof", size=8) + at(320, 675.4, "340", size=8)
    )
    assert texts(wrapped) == [RULE + "| Repair of the roof |  | 340 |"]


def test_struck_text_is_left_out_and_underlined_text_is_not(texts):
    price = at(72, 700, "Now 9580 only", font="M")
    assert texts(price + "96 703 m 108 703 l S 126 699 m 150 699 l S") == ["Now 80 only"]


def test_a_page_that_is_turned(texts):
    turned = "0 1 -1 0 612 0 cm " + table(HEADER, ("Roof", "", "340"), ("Lamp", "120"), top=500)
    assert texts(turned, page="/Rotate 90") == [RULE + "| Roof |  | 340 |\n| Lamp | 120 |  |"]


def test_form_fields_stand_by_their_labels(texts):
    fields = [
        "/FT/Tx/V(Grey Petrel)/Rect[200 694 400 714]",
        "/FT/Ch/Ff 131072/V(t)/Opt[[(v)(Vell)][(t)(Tarn)]]/Rect[72 630 200 650]",
        "/FT/Btn/V/Off/AS/Off/AP<</N<</Yes 5 0 R>>>>/Rect[72 598 82 608]",
        "/FT/Btn/V/Yes/AS/Yes/AP<</N<</Yes 5 0 R>>>>/Rect[72 568 82 578]",
    ]
    widgets = "".join(f"<</Subtype/Widget/T(f{n}){field}>>" for n, field in enumerate(fields))
    labels = at(72, 700, "Boat:") + at(72, 655, "Home port:") + at(90, 600, "Insured")
    [text] = texts(
        labels + at(90, 570, "Paid"), catalog="/AcroForm<</Fields[]>>", page=f"/Annots[{widgets}]"
    )
    assert text == "Boat: Grey Petrel\n\nHome port: Tarn\n- [ ] Insured\n- [x] Paid"


@pytest.mark.parametrize("backwards", [False, True])
def test_arabic_is_read_from_the_right(texts, backwards):
    glyphs = [(100 + 6 * n, code) for n, code in enumerate("1931 CBA ED") if code != " "]
    drawn = "".join(at(x, 700, code, font="M") for x, code in glyphs[:: -1 if backwards else 1])
    assert texts(drawn, letters="س لا م ف ي") == ["في سلام 1931"]


def test_what_cannot_be_read_is_said(read):
    losses = []
    pages = at(72, 700, "The Are is out.", font="M"), ""
    [passage] = read("p1.pdf", pdf(*pages, letters="\ue000"), warn=losses.append)
    assert passage.text == "The \ufffdre is out."
    assert "no text on page 2" in losses[0]
    assert "some characters are, on page 1" in losses[1]
    with pytest.raises(GraphQAError, match="is a scan"):
        read("p1.pdf", pdf("", ""))
    key = "<" + "ab" * 32 + ">"
    locked = f"/Encrypt<</Filter/Standard/V 1/R 2/P -4/O{key}/U{key}>>/ID[{key}{key}]"
    with pytest.raises(GraphQAError, match="is encrypted"):
        read("p1.pdf", pdf(at(72, 700, BODY), trailer=locked))


@pytest.mark.parametrize("seed", range(40))
def test_no_layout_loses_a_word(read, seed):
    rng, pages, words = random.Random(seed), ["", "", ""], []
    places = [(p, x, y) for p in range(3) for y in range(740, 600, -13) for x in (72, 140, 300)]
    places = rng.sample(places, rng.randrange(1, 80))
    for n, (page, x, y) in enumerate(sorted(places, key=lambda p: -p[2]) if seed % 2 else places):
        words.append(word := rng.choice("Ww") + chr(97 + n % 26) + chr(97 + n // 26))
        text = rng.choice(["{}", "{}.", "- {}", "{} (-)", "{} and so"]).format(word)
        pages[page] += at(x, y, text, size=rng.choice([7, 10, 10, 14]), font=rng.choice("FFB"))
    shown = " ".join(f"{p.title} {p.headings} {p.text}" for p in read("p1.pdf", pdf(*pages)))
    assert [word for word in words if word not in shown] == []


def test_threads_read_what_one_does(read, tmp_path):
    alone = read("a.pdf", pdf(at(72, 700, BODY), table(HEADER, HEADER)))
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(read_passages, [tmp_path / "a.pdf"] * 16)) == [alone] * 16
