"""HTML and reStructuredText."""

from concurrent.futures import ThreadPoolExecutor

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


def test_threads_read_what_one_does(read, tmp_path):
    contents = {"a.rst": MANUAL, "a.html": PAGE}
    contents |= {"a.md": "# A\n- [[b]]", "a.csv": "a,b\nc," + "d" * 200_000}
    alone = [read(name, content) for name, content in contents.items()]
    with ThreadPoolExecutor(6) as pool:
        assert (
            list(pool.map(read_passages, [tmp_path / name for name in contents] * 8)) == alone * 8
        )
