"""Word's DOCX files, written here as XML."""

import io
import re
import zipfile

import pytest

from graphqa.errors import GraphQAError

OPEN_XML = "http://schemas.openxmlformats.org"
ATTRIBUTE = re.compile(r" (?=\w+=)")
STYLES = """
<style styleId="T"><name val="Title"/></style><style styleId="C"><name val="Source Code"/></style>
<style styleId="H"><name val="heading 1"/></style>
<style styleId="Up"><rPr><vertAlign val="superscript"/></rPr></style>
<style styleId="Mark"><basedOn val="Up"/></style><style styleId="Hint"><rPr><vanish/></rPr></style>
"""


def docx(body, strict=False, files=None, **parts):
    """Elements and attributes with no prefix are Word's."""
    parts = {"document": f"<body>{body}</body>", "styles": STYLES} | parts
    word, related = (
        f"{OPEN_XML}/wordprocessingml/2006/main",
        f"{OPEN_XML}/officeDocument/2006/relationships",
    )
    spaces = f'xmlns="{word}" xmlns:w="{word}" xmlns:r="{related}"'
    link = f'<Relationship Id="{{0}}" Type="{related}/{{0}}" Target="{{1}}"/>'.format
    links = [link(name, f"{name}.xml") for name in parts] + [link("image", "NULL")]
    links += [link("chunk", name) for name in files or ()]
    contents = {
        f"word/{name}.xml": f"<{name} {spaces}>{ATTRIBUTE.sub(' w:', xml)}</{name}>"
        for name, xml in parts.items()
    }
    contents["_rels/.rels"] = f"<R>{link('officeDocument', '/word/document.xml')}</R>"
    contents["word/_rels/document.xml.rels"] = f"<R>{''.join(links)}</R>"
    with zipfile.ZipFile(saved := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, xml in contents.items():
            purl = r"http://purl.oclc.org/ooxml/\1/"
            archive.writestr(name, re.sub(OPEN_XML + r"/(\w+)/2006/", purl, xml) if strict else xml)
        for name, content in (files or {}).items():
            archive.writestr(f"word/{name}", content)
    return saved.getvalue()


def r(text, look=""):
    return f"<r><rPr>{look}</rPr><t>{text}</t></r>"


def p(content, properties=""):
    return f"<p><pPr>{properties}</pPr>{content if '<' in content else r(content)}</p>"


def item(text, level=0, list=1, style=""):
    return p(
        text, f'<pStyle val="{style}"/><numPr><ilvl val="{level}"/><numId val="{list}"/></numPr>'
    )


def row(*cells, properties=""):
    cells = "".join(f"<tc>{cell if '<' in cell else p(cell)}</tc>" for cell in cells)
    return f"<tr><trPr>{properties}</trPr>{cells}</tr>"


@pytest.fixture
def text(read):
    return lambda *body, **parts: "¶".join(
        x.text for x in read("p1.docx", docx("".join(body), **parts))
    )


@pytest.mark.parametrize("strict", [False, True])
def test_title_headings_and_code(read, strict):
    body = p("Wren lamp", '<pStyle val="T"/>') + p("By Odo") + p("Parts", '<pStyle val="H"/>')
    body += p("light  it", '<pStyle val="C"/>') + p("  now", '<pStyle val="C"/>')
    assert [(x.title, x.headings, x.text) for x in read("p1.docx", docx(body, strict))] == [
        ("Wren lamp", (), "By Odo"),
        ("Wren lamp", ("Parts",), "```\nlight  it\n  now\n```"),
    ]


@pytest.mark.parametrize(
    ("content", "shown"),
    [
        (r("10") + r("6", '<vertAlign val="superscript"/>'), "10^6"),
        (r("10") + r("1", '<rStyle val="Mark"/>') + r("2", '<position val="8"/>'), "10^12"),
        (r("101") + r("2", '<vertAlign val="subscript"/>'), "101_2"),
        (r("95", "<strike/>") + r("90", "<dstrike/>") + r("80", '<strike val="0"/>'), "80"),
        (r("Vell", "<vanish/>") + r("Lorn", '<rStyle val="Hint"/>') + r("Tarn"), "Tarn"),
        (f"<del>{r('Mira')}</del><moveFrom>{r('x')}</moveFrom><ins>{r('Odo')}</ins>", "Odo"),
        (
            '<r><sym font="Symbol" char="F02D"/></r>'
            + r("18 ")
            + r("m", '<rFonts ascii="Symbol"/>'),
            "−18 μ",
        ),
        (
            r("\uf0b3", '<rFonts ascii="Symbol"/>') + '<r><sym font="Wingdings" char="F0FC"/></r>',
            "≥✓",
        ),
        (r("☐") + r(" Insured"), "- [ ] Insured"),
        ('<r><sym font="Wingdings" char="F0FE"/></r>' + r("Paid"), "- [x] Paid"),
        (
            '<r><fldChar><checkBox><default val="0"/></checkBox></fldChar></r>' + r("Paid"),
            "- [ ] Paid",
        ),
        (
            '<ddList><result val="1"/><listEntry val="V"/><listEntry val="Tarn"/></ddList>',
            "Tarn",
        ),
        (r("Date:") + f"<sdt><sdtPr><showingPlcHdr/></sdtPr>{r('Click here')}</sdt>", "Date:"),
        (f"<oMath><f><num>{r('a+b')}</num><den>{r('2')}</den></f></oMath>", "(a+b)/2"),
        (f"<oMath><sSup><e>{r('10')}</e><sup>{r('3')}</sup></sSup></oMath>", "10^3"),
    ],
)
def test_runs_keep_their_meaning(text, content, shown):
    assert text(p(content)) == shown


def test_paragraphs_that_are_one_and_text_boxes(text):
    assert (
        text(p("M", '<framePr dropCap="drop"/>') + p("ira ", "<rPr><del/></rPr>") + p("Holt"))
        == "Mira Holt"
    )
    box = f"<txbxContent>{p('Photo')}</txbxContent>"
    box = f"<AlternateContent><Choice>{box}</Choice><Fallback>{box}</Fallback></AlternateContent>"
    assert text(p(r("Odo ") + box + r("Fell"))) == "Odo Fell\n\nPhoto"


@pytest.mark.parametrize("kind", ["footnote", "endnote"])
def test_a_note_follows_its_paragraph(text, kind):
    body = p(r("A lamp.") + f'<r><{kind}Reference id="2"/></r>') + p("Vase", '<pStyle val="H"/>')
    notes = {f"{kind}s": f'<{kind} id="2">{p("Withdrawn in 1954.")}</{kind}>'}
    assert (
        text(p("Lamp", '<pStyle val="H"/>'), body + p("Blown."), **notes)
        == "A lamp.\n\nNote: Withdrawn in 1954.¶Blown."
    )


def test_numbers_are_those_that_word_shows(read):
    levels = [
        ("upperRoman", "Article %1", ""),
        ("decimal", "%1.%2", "<isLgl/>"),
        ("lowerLetter", "(%3)", ""),
    ]
    design = "".join(
        f'<lvl ilvl="{n}"><start val="1"/><numFmt val="{style}"/>{own}<lvlText val="{text}"/></lvl>'
        for n, (style, text, own) in enumerate(levels)
    )
    restart = '<lvlOverride ilvl="1"><startOverride val="7"/></lvlOverride>'
    numbering = f'<abstractNum abstractNumId="0">{design}</abstractNum>' + "".join(
        f'<num numId="{n}"><abstractNumId val="0"/>{more}</num>'
        for n, more in [(1, ""), (2, restart)]
    )
    body = item("Rent", style="H") + item("Due", 1) + item("Notice", style="H") + item("Ours", 1)
    body += item("unless", 2) + item("Theirs", 1, 2) + item("Last", 1, 2)
    *_, last = read("Lease.docx", docx(body, numbering=numbering))
    assert last.headings == ("Article II Notice",)
    lines = [line.lstrip(" -") for line in last.text.splitlines()]
    assert lines == ["2.1 Ours", "(a) unless", "2.7 Theirs", "2.8 Last"]


def test_cells_keep_their_columns(text):
    rows = row("Year", "Price", properties='<gridBefore val="1"/>')
    rows += row('<tcPr><vMerge val="restart"/></tcPr>' + p("Lamp"), "1931", "450")
    rows += row("Old", "1", "2", properties="<del/>")
    rows += row("<tcPr><vMerge/></tcPr><p/>", "1932", p("80") + p("95"))
    shown = "|  | Year | Price |\n|---|\n| Lamp | 1931 | 450 |\n| Lamp | 1932 | 80; 95 |"
    assert text(f"<tbl>{rows}</tbl>") == shown
    assert text(f"<tbl>{row(p('Prices') + f'<tbl>{rows}</tbl>')}</tbl>") == f"Prices\n\n{shown}"


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.html", "<p>Zoë".encode()),
        ("a.txt", "Zoë".encode("utf-16")),
        ("a.mht", b"Content-Type: text/html\nContent-Transfer-Encoding: base64\n\nPHA+Wm/Dqw=="),
        ("a.docx", docx(p("Zoë"))),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_embedded_files(text, name, content):
    assert text('<altChunk r:id="chunk"/>', files={name: content}) == "Zoë"


def test_what_is_left_out_is_said(read):
    body = p(r("A") + r("B", "<strike/>") + r("C", "<vanish/>")) + '<altChunk r:id="chunk"/>'
    losses = []
    read("p1.docx", docx(body, files={"a.rtf": r"{\rtf1 D}"}), warn=losses.append)
    for cause, loss in zip(["struck", "hidden", "embedded files"], losses, strict=True):
        assert cause in loss


def test_refusals(read):
    for content, cause in [
        (docx(p("A.") * 800_000), "too large when it is unpacked"),
        (b"\xd0\xcf\x11\xe0", "encrypted"),
        (docx("<p/>"), "a scan"),
        (docx("<p>"), "damaged"),
    ]:
        with pytest.raises(GraphQAError, match=cause):
            read("p1.docx", content)
