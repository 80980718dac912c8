"""HTML, reStructuredText, PDF and DOCX."""

import io
from concurrent.futures import ThreadPoolExecutor

import docx
import pytest
from docutils.parsers.rst import roles

from graphqa.documents.files import read_passages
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
PARTS = "It has:\n3. a wick\n- cotton\n4. a base\n\n```\nlight  it\n  now\n```\n\n"
TABLE = "| Town | Year |\n| Tarn | 1931 |\n| Tarn | 1932 |"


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


MANUAL = """\
Wren lamp
=========

.. versionadded:: 3.1

By :ref:`Odo <odo-fell>` for |town|; see :command:`light` and :doc:`/a/care`.

.. |town| replace:: Tarn
.. a comment

Parts
----

It has:

3. a ``wick``

   - cotton

4. a base

.. code-block:: sh
   :caption: How

   light  it
     now

====  ====
Town  Year
====  ====
Tarn  1931
Tarn  1932
====  ====

.. class:: Lamp(size)
   :noindex:

   ``size``
      In inches.

.. note:: It is hot.
"""


def test_rst(read):
    first, second = read("p1.rst", MANUAL)
    assert (first.title, first.line, first.links) == ("Wren lamp", 4, ("odo-fell", "light", "care"))
    assert first.text == "New in version 3.1.\n\nBy Odo for Tarn; see light and care."
    assert (second.headings, second.line) == (("Parts",), 14)
    assert second.text == PARTS + TABLE + "\n\nLamp(size)\n- size: In inches.\n\nNote: It is hot."


def test_rst_reads_no_other_file_and_changes_no_role(read, tmp_path):
    (other := tmp_path / "other.txt").write_text("Elsewhere")
    losses = []
    text = (
        f".. include:: {other}\n.. raw:: html\n   :file: {other}\n.. csv-table::\n   :file: {other}"
        "\n.. role:: wren(strong)\n\nA :wren:`lamp`."
    )
    assert [p.text for p in read("p1.rst", text, warn=losses.append)] == ["A lamp."]
    assert f"{other} is not included" in losses[0]
    assert "wren" not in roles._roles


def pdf(pages, title="", trailer=""):
    """A PDF with these lines on each page, and a bookmark for the heading `Parts` on the last."""
    kids = [f"{6 + 2 * n} 0 R" for n in range(len(pages))]
    objects = [
        "<</Type/Catalog/Pages 2 0 R/Outlines<</First 5 0 R/Last 5 0 R>>>>",
        f"<</Type/Pages/Count {len(pages)}/Kids[{' '.join(kids)}]>>",
        "<</Type/Font/Subtype/Type1/BaseFont/Helvetica>>",
        f"<</Title({title})>>",
        f"<</Title(Parts)/Dest[{kids[-1]}/Fit]>>",
    ]
    for lines in pages:
        stream = "BT/F 10 Tf 14 TL 50 750 Td " + "".join(f"({line})' " for line in lines) + "ET"
        objects += [
            "<</Type/Page/Parent 2 0 R/MediaBox[0 0 612 792]/Resources<</Font<</F 3 0 R>>>>"
            f"/Contents {len(objects) + 2} 0 R>>",
            f"<</Length {len(stream)}>>stream\n{stream}\nendstream",
        ]
    body = "".join(f"{n} 0 obj\n{text}\nendobj\n" for n, text in enumerate(objects, 1))
    return f"%PDF-1.4\n{body}trailer<</Root 1 0 R/Info 4 0 R{trailer}>>\n%%EOF"


PAGES = [
    ["Shop", "The lamp was made by an engi-", "neer who grew up in", "the town of Tarn.", "1"],
    [],
    ["Shop", "It cost", "31", "3"],
    ["Shop", "2. Parts", "It has:", "- a wick", "- a base", "4"],
]


def test_pdf(read):
    losses = []
    passages = read("p1.pdf", pdf(PAGES, "Wren lamp"), warn=losses.append)
    assert [(p.title, p.headings, p.page, p.text) for p in passages] == [
        (
            "Wren lamp",
            (),
            1,
            "Shop\n\nThe lamp was made by an engineer who grew up in the town of Tarn.",
        ),
        ("Wren lamp", (), 3, "Shop\n\nIt cost 31"),
        ("Wren lamp", ("2. Parts",), 4, "It has:\n- a wick\n- a base"),
    ]
    assert "no text on page 2" in losses[0]
    assert read("Lamps.pdf", pdf(PAGES, "Microsoft Word - Draft3"))[0].title == "Lamps"


def test_scanned_and_encrypted_pdfs(read):
    with pytest.raises(GraphQAError, match="is a scan"):
        read("p1.pdf", pdf([[], []]))
    key = "<" + "ab" * 32 + ">"
    locked = f"/Encrypt<</Filter/Standard/V 1/R 2/P -4/O{key}/U{key}>>/ID[{key}{key}]"
    with pytest.raises(GraphQAError, match="is encrypted"):
        read("p1.pdf", pdf(PAGES, trailer=locked))


def word_file():
    document = docx.Document()
    document.add_heading("Wren lamp", 0)
    changes = "<w:{0} xmlns:w='{1}'><w:r><w:{2}>{3}</w:{2}></w:r></w:{0}>"
    paragraph = document.add_paragraph("By ")._p
    for change, tag, name in [("del", "delText", "Mira"), ("ins", "t", "Odo")]:
        paragraph.append(
            docx.oxml.parse_xml(changes.format(change, paragraph.nsmap["w"], tag, name))
        )
    document.add_heading("Parts", 1)
    document.add_paragraph("It has:")
    for text, style in [("a wick", "Number"), ("cotton", "Bullet 2"), ("a base", "Number")]:
        document.add_paragraph(text, f"List {style}")
    document.styles.add_style("Source Code", 1)
    for text in ("light  it", "  now"):
        document.add_paragraph(text, "Source Code")
    table = document.add_table(3, 2)
    table.cell(1, 0).merge(table.cell(2, 0)).text = "Tarn"
    for place, text in {(0, 0): "Town", (0, 1): "Year", (1, 1): "1931", (2, 1): "1932"}.items():
        table.cell(*place).text = text
    document.add_paragraph("It is hot.")
    document.save(saved := io.BytesIO())
    return saved.getvalue()


def test_docx(read):
    first, second = read("p1.docx", word_file())
    assert (first.title, first.text, second.headings) == ("Wren lamp", "By Odo", ("Parts",))
    parts = PARTS.replace("3.", "1.").replace("4.", "2.")
    assert second.text == parts + TABLE + "\n\nIt is hot."


def test_threads_read_what_one_does(read, tmp_path):
    contents = {"a.pdf": pdf(PAGES), "a.rst": MANUAL, "a.html": PAGE, "a.docx": word_file()}
    contents |= {"a.md": "# A\n- [[b]]", "a.csv": "a,b\nc," + "d" * 200_000}
    alone = [read(name, content) for name, content in contents.items()]
    with ThreadPoolExecutor(6) as pool:
        assert (
            list(pool.map(read_passages, [tmp_path / name for name in contents] * 8)) == alone * 8
        )
