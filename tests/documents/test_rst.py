import pytest
from docutils.parsers.rst import roles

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
PARTS = "It has:\n3. a wick\n  - cotton\n4. a base\n\n```\nlight  it\n  now\n```\n\n"
TABLE = "| Town | Year |\n|---|\n| Tarn | 1931 |\n| Tarn | 1932 |"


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


GRID = """\
+------+-------------+
| Boat | Winter      |
|      +------+------+
|      | Days | Fare |
+======+======+======+
| Gull | 2    | 110  |
|      +------+------+
|      | 3    | 140  |
+------+------+------+
"""


@pytest.mark.parametrize(
    ("text", "read_as"),
    [
        (
            GRID,
            "| Boat | Winter Days | Winter Fare |\n|---|\n| Gull | 2 | 110 |\n| Gull | 3 | 140 |",
        ),
        (
            ".. csv-table::\n   :header: Boat,Fare\n\n   Gull,110",
            "| Boat | Fare |\n|---|\n| Gull | 110 |",
        ),
        (r"It holds 10\ :sup:`6` litres of H\ :sub:`2`\ O.", "It holds 10^6 litres of H2O."),
        ("(a) one\n(b) two", "- a. one\n- b. two"),
    ],
    ids=["grid", "csv", "scripts", "letters"],
)
def test_meaning_and_place_are_kept(read, text, read_as):
    last = read("p1.rst", f"Ferry\n=====\n\nIt sails.\n\nFares\n-----\n\n{text}\n")[-1]
    assert last.text == read_as
    assert 9 <= last.line <= 10


def test_a_table_in_another_file_is_said_to_be_missing(read):
    losses = []
    read("p1.rst", "Fares:\n\n.. csv-table:: Winter\n   :file: fares.csv\n", warn=losses.append)
    assert "fares.csv is not included" in losses[0]
