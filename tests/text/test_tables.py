import csv
import io

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from graphqa.text.tables import BadTable, Table


def cells(text, **options):
    return [row.cells for row in Table(io.StringIO(text), **options)]


@pytest.mark.parametrize(
    "text",
    [
        'name,town\nOdo,"Tarn, North"\nMira,Vell\n',
        'name, town\n\nOdo, "Tarn, North"\n,\nMira, Vell',
        "name,town\n'Odo','Tarn, North'\n'Mira','Vell'\n",
        "name;town\nOdo;Tarn, North\nMira;Vell\n",
        "name\ttown\nOdo\tTarn, North\nMira\tVell\n",
        "name|town\nOdo|Tarn, North\nMira|Vell\n",
        "sep=:\nname:town\nOdo:Tarn, North\nMira:Vell\n",
    ],
)
def test_a_table_as_it_is_saved(text):
    assert cells(text) == [["name", "town"], ["Odo", "Tarn, North"], ["Mira", "Vell"]]


@pytest.mark.parametrize(
    ("text", "last"),
    [
        ("lamp;price;weight\nWren;1,5;2,5\nLark;3,5;4,5\n", ["Lark", "3,5", "4,5"]),
        ("Wren;1,5\nLark;3,5\n", ["Lark", "3,5"]),
        ("lamp,tags\nWren,a;b;c\nLark,d;e;f\n", ["Lark", "d;e;f"]),
        ("lamp,tags\nWren,a|b|c|d\nLark,d|e|f|g\n", ["Lark", "d|e|f|g"]),
        ("Staff, 2024\n\nname;town\nOdo;Tarn\n", ["Odo", "Tarn"]),
        (
            'a,b\n1,"the \\"Wren\\", a lamp"\n2,"the \\"Lark\\", a vase"\n',
            ["2", 'the "Lark", a vase'],
        ),
        ('a,b\n1,"C:\\lamps\\"\n2,"C:\\a,b\\"\n', ["2", "C:\\a,b\\"]),
        ("a,b\n1,'Tis a lamp\n2,the makers'\n", ["2", "the makers'"]),
        ("name\nOdo\n", ["Odo"]),
    ],
)
def test_awkward_tables(text, last):
    assert cells(text)[-1] == last


@pytest.mark.parametrize("separator", "\t|")
def test_a_stray_mark_swallows_no_row(separator):
    rows = [["1", '"Tiny lamp'], ["2", "A vase"], ["3", 'A pipe of 5"'], ['"4', '6"'], ["5", '"A']]
    rows += [["6", '"Wren" lamp'], ["7", "A kiln"]]
    table = Table(separator.join(row) + "\n" for row in rows)
    assert (table.separator, list(table)) == (separator, list(enumerate(rows, 1)))


def test_a_quoted_cell_may_hold_lines():
    assert list(Table(io.StringIO('a\tb\n1\t"x\n\ny"\n2\tz\n'))) == [
        (1, ["a", "b"]),
        (2, ["1", "x\n\ny"]),
        (5, ["2", "z"]),
    ]
    with pytest.raises(BadTable, match="on line 2 is not closed"):
        cells('name,town\nOdo,"Tarn\nMira,Vell\n')


def test_a_long_cell_leaves_the_limit_of_the_process_alone():
    limit = csv.field_size_limit()
    assert len(cells('a,b\n1,"' + "x" * 200_000 + '"\n')[1][1]) == 200_000
    assert csv.field_size_limit() == limit


CELL = st.text("ab1 ,;|\"'\n", max_size=8).map(lambda text: f"a{text}b")


@settings(derandomize=True, deadline=None, max_examples=200)
@given(st.lists(st.lists(CELL, min_size=3, max_size=3), max_size=5), st.sampled_from(",;\t"))
def test_what_a_spreadsheet_writes_is_read_back(rows, separator):
    rows = [["name", "town", "trade"], *rows]
    csv.writer(saved := io.StringIO(), delimiter=separator, lineterminator="\n").writerows(rows)
    assert cells(saved.getvalue()) == rows
