import pytest

from graphqa.errors import GraphQAError

PAGE = """<!doctype html><title>Wren lamp | Shop</title><style>p {}</style>
<header><a href="/">Shop</a></header><nav>Menu</nav><div id="toc"><h2>On this page</h2>
<a href="#a">Parts</a></div><h1>Wren lamp<a href="#top">¶</a></h1><script>track()</script>
<p>By <a href="../Odo%20Fell.html">Odo</a>,<br>in <b>Ta</b>rn &amp; Vell.<p hidden>Draft</p>
<header><h2><a href="#a">Parts</a></h2></header>
It has:<ol start=3><li>a <code>wick</code><ul><li>cotton</ul><li><p>a base</ol>
<pre>light  it\n  now</pre>
<table><tr><th>Town<th>Year<tr><td rowspan=2>Tarn<td>1931<tr><td>1932</table>
<footer>Made in a mill.</footer>"""
PARTS = "It has:\n3. a wick\n  - cotton\n4. a base\n\n```\nlight  it\n  now\n```\n\n"
TABLE = "| Town | Year |\n|---|\n| Tarn | 1931 |\n| Tarn | 1932 |"


def test_html(read):
    first, second = read("p1.html", PAGE)
    assert (first.title, first.line, first.links) == ("Wren lamp", 4, ("Odo Fell",))
    assert first.text == "By Odo, in Tarn & Vell."
    assert (second.headings, second.links) == (("Parts",), ("wick",))
    assert second.text == PARTS + TABLE + "\n\nMade in a mill."


def test_html_as_it_is_saved(read):
    page = '<?xml version="1.0" encoding="latin1"?><meta charset=latin1><title>Zoë</title><p>€5'
    for encoding in ("cp1252", "utf-8", "utf-16"):
        [passage] = read("p1.html", page.encode(encoding))
        assert (passage.title, passage.text) == ("Zoë", "€5")
    assert read("p1.html", "<title>ci</title><h1>ci <i>@1.2</i></h1>A.")[0].title == "ci"
    assert read("p1.html", "<div class=has-nav><table><td>A.</table>")[0].text == "A."
    assert read("p1.html", "<p hidden><section>A.</section>")[0].text == "A."
    with pytest.raises(GraphQAError, match="only its scripts"):
        read("p1.html", "<div id=app></div><script>start()</script>")
    with pytest.raises(GraphQAError, match="nested too deeply"):
        read("p1.html", "<div>" * 5000 + "A.")


SHEET = """<style>/* .kept {display: none} */ .old {text-decoration: line-through}
@media print {.kept {display: none}} span.gone, #gone {display: none} .up {vertical-align: super}
.tab {display: none} .tab.open {display: block}</style>"""


@pytest.mark.parametrize(
    ("markup", "text"),
    [
        ("2<sup>16</sup>, 10<sup>-3</sup>, x<sup>n+1</sup>", "2^16, 10^-3, x^(n+1)"),
        ("H<sub>2</sub>O, 101<sub>2</sub>, log<sub>2</sub>8", "H2O, 101_2, log2 8"),
        ("1<sup>st</sup> of 1<sup>1</sup>/<sub>2</sub>", "1st of 1 1/2"),
        ("450<sup><a href=#n>2</a></sup> or 9<a href=#m><sup>[3]</sup></a>", "450[2] or 9[3]"),
        ("4<span style='vertical-align: super'>2</span> 5<i class=up>3</i>", "4^2 5^3"),
        ("<math><msup><mn>2</mn><mn>8</mn></msup><annotation>2^8</annotation></math>", "2^8"),
        ("<math><mn>3</mn><mfrac><mn>1</mn><mn>2</mn></mfrac></math>", "3 1/2"),
        ("<s>95</s><strike>90</strike><b class=old>85</b>80", "80"),
        ("<span style='text-decoration-line:line-through'>95</span>80", "80"),
        (
            "A<b style='color:red; DISPLAY: none !important'>x</b><b style=visibility:hidden>y</b>",
            "A",
        ),
        ("A<span class=gone>x</span><b id=gone>y</b><b class=gone>B</b>", "AB"),
        ("<b class=kept>A</b><b class=tab>B</b><b role=tabpanel hidden>C</b>", "ABC"),
        ("<input type=checkbox>Paid <input type=checkbox checked>Sent", "[ ] Paid [x] Sent"),
        ("<input value=Odo><select><option>Vell<option selected>Tarn</select>", "Odo Tarn"),
        ("<ol reversed><li>a<li>b</ol>", "2. a\n1. b"),
        ("<ol start=0><li>a<li value=7>b<li>c</ol>", "0. a\n7. b\n8. c"),
        ("<ol type=I start=4><li>a</ol>", "- IV. a"),
    ],
)
def test_text_means_what_a_browser_shows(read, markup, text):
    assert (
        read("p1.html", f"{SHEET}<p>It is so.</p>{markup}")[0].text.split("so.")[1].strip() == text
    )


def test_struck_text_is_counted(read):
    losses = []
    read("p1.html", "<del>95</del> <s>90</s> 80", warn=losses.append)
    assert losses[0].endswith("text that is struck out is not read (2 in all).")


@pytest.mark.parametrize("name", ["p1.html", "p1.md"])
def test_hidden_text_is_counted(read, name):
    losses, page = [], "<p>It costs 80.</p>\n\n<p hidden>95</p>\n\n"
    read(name, page + "<div style='display:none'><b hidden>90</b></div>", warn=losses.append)
    [loss] = losses
    assert loss.endswith("text that is hidden is not read (2 in all).")


@pytest.mark.parametrize(
    "page",
    [
        "<title>T</title><section>A.</section><main>B.</main><article>C.</article>",
        "<html><body><p>A.</body><p>B.</html><p>C.",
        "<body style='display:none'><div style='visibility:hidden'><p>A.<p>B.<p>C.",
        "<table><tr><td><table><tr><td>A.<tr><td>B.</table><td>C.</table>",
    ],
)
def test_no_part_of_a_page_is_lost(read, page):
    assert [passage.text for passage in read("p1.html", page)] == ["A.\n\nB.\n\nC."]


@pytest.mark.parametrize(
    ("label", "codec", "text"),
    [
        ("shift_jis", "cp932", "日本①"),
        ("gb2312", "gb18030", "中文镕€"),
        ("euc-kr", "cp949", "한국똠"),
        ("windows-874", "cp874", "ไทย"),
        ("ISO-2022-JP", "iso2022_jp", "日本"),
    ],
)
def test_a_declared_encoding_is_read_as_browsers_do(read, label, codec, text):
    page = f'<meta http-equiv=Content-Type content="text/html; charset={label}"><p>{text}'
    assert read("p1.html", page.encode(codec), encoding="cp1252")[0].text == text
    assert read("p1.html", page.encode())[0].text == text


@pytest.mark.parametrize(
    ("rows", "text"),
    [
        (
            "<tr><td>Boat<td colspan=2>Winter<tr><td><td>Days<td>Fare<tr><td>Gull<td>2<td>110",
            "| Boat | Winter Days | Winter Fare |\n|---|\n| Gull | 2 | 110 |",
        ),
        (
            "<tr><td><th>May<th>June<tr><th>Gull<td colspan=2>Closed",
            "|  | May | June |\n|---|\n| Gull | Closed | Closed |",
        ),
        (
            "<tr><th colspan=2>Fare<th>Days<tr><td colspan=2>9<td>2",
            "| Fare | Fare | Days |\n|---|\n| 9 |  | 2 |",
        ),
        ("<tr><th>Born<td>1931<tr><th>Died<td>1990", "| Born | 1931 |\n| Died | 1990 |"),
        (
            "<tr><th>Pier<th>Boats<tr><td>A|B<td><table><tr><td>Lark<td>4<tr><td>Heron<td>7</table>",
            "| Pier | Boats |\n|---|\n| A\\|B | Lark, 4; Heron, 7 |",
        ),
        (
            "<thead><tr><td>a<td>b<tfoot><tr><td>Sum<td><img alt=yes><tbody><tr><td><p>1<p>2<td>3",
            "| a | b |\n|---|\n| 1; 2 | 3 |\n| Sum | yes |",
        ),
        (
            "<tr><th>Was<th hidden>Key<th>Is<tr><td style=text-decoration:line-through>9"
            "<td hidden>k<td>8",
            "| Was | Is |\n|---|\n|  | 8 |",
        ),
    ],
    ids=["groups", "wide", "counted once", "no header", "nested", "footer", "struck"],
)
def test_tables(read, rows, text):
    assert read("p1.html", f"<table>{rows}</table>")[0].text == text


def test_a_row_keeps_its_caption_header_and_group(read):
    rows = "".join(f"<tr><td>Gull {n}<td>{n}" for n in range(40))
    groups = "".join(f"<tr><th colspan=2>{name}{rows}" for name in ("Summer", "Winter"))
    page = f"<table><caption>Fares</caption><tr><th>Boat<th>Fare{groups}</table>"
    last = read("p1.html", page, max_characters=200)[-1].text
    assert last.startswith("Fares\n| Boat | Fare |\n|---|\n| Winter |\n| Gull")


@pytest.mark.parametrize(
    "head",
    [
        '<meta name="generator" content="graphqa">',
        "<style>\n:root { --ink: #1d2433; --faint: #667085; --rule: #e4e7ec; "
        "--entity: #5b7db1; }</style>",
    ],
)
def test_our_own_pages_are_refused(read, head):
    with pytest.raises(GraphQAError, match="is a page that graphqa wrote"):
        read("answer.html", f"{head}<h1>Who made it?</h1><p>Odo Fell")
