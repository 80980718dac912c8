"""Seeded jumbles of each format's marks. They are read, or refused for a cause that is foreseen."""

import random

import pytest

from graphqa.documents.layout import passage_blocks
from graphqa.errors import GraphQAError

TEXT = ["Odo", "It is a lamp, and it burns all night.", " ", "\n", "\n\n", "7", "2021", ":", "é"]
MARKDOWN = (
    "# |- |1. |```|`|~~|<!--|-->|{/*|*/}|%%|<sup>|</sup>|<sub>|</sub>|[[|]]|---\n|+++\n|a = 1\n"
    "|title: |    |<table>|</table>|<tr><td>|<Tab>|import 'a'|Chapter 1|II|\\|> "
)
MARKS = {
    "txt": MARKDOWN,
    "md": MARKDOWN,
    "mdx": MARKDOWN,
    "html": "<table>|</table>|<tr>|<td>|<th>|<td colspan=3>|<th rowspan=0>|<td rowspan=-2>|<thead>"
    "|<caption>|<ol reversed>|<li value=x>|<sup>|</sup>|<sub>|<s>|</s>|<h1>|</h1>|<pre>|<br>|<dd>"
    "|<style>|</style>|{|}|.a|<b class=a>|<msup>|<mn>|<input>|<select>|</html>|<a href=#a>|<head>",
    "rst": "====\n|- |(a) |.. csv-table::\n   |.. note:: |:sup:`2`|:file: |== ==\n|::|   |``"
    "|.. list-table::\n\n   * - |.. table:: |+--+--+\n",
    "csv": ",|,|;|\"|'|\\|\t|id|text|title|sep=,\n|kg",
    "tsv": '\t|\t|,|"|id|text|d1',
    "jsonl": '{"text": "a"}\n|{"contents": "a\\nB", "id": 1}\n|{"title": 1, "text": [1]}\n|[]\n'
    '|{"a": {"b": 1}}\n|{"metadata": {"date": 1e999}, "text": "a"}\n|{}\n|null\n',
}


@pytest.mark.parametrize("suffix", MARKS)
def test_a_jumble_is_read_or_refused(read, suffix, rounds=100):
    seeded, was_read = random.Random(0), 0
    pieces = MARKS[suffix].split("|") + ([*TEXT, "|"] if suffix != "jsonl" else [])
    for _ in range(rounds):
        text = "".join(seeded.choices(pieces, k=seeded.randint(1, 40)))
        try:
            passages = read(f"a.{suffix}", text, max_characters=seeded.choice([1, 30, 1000]))
        except GraphQAError as error:
            assert "damaged" not in str(error), text
        else:
            assert all(passage_blocks(passage.text) for passage in passages), text
            was_read += 1
    assert was_read > rounds / 3
