import pytest

from graphqa.documents.layout import passage_blocks


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.md", "Do:\n1. Fill\n   - oil\n\n| A | B |\n|:--|--:|\n| 1 | 2 |\n\n```\n- x\n```"),
        (
            "a.html",
            "Do:<ol><li>Fill<ul><li>oil</ul></ol>"
            "<table><tr><th>A<th>B<tr><td>1<td>2</table><pre>- x",
        ),
        ("a.rst", "Do:\n\n1. Fill\n\n   - oil\n\n== ==\nA  B\n== ==\n1  2\n== ==\n\n::\n\n  - x"),
    ],
    ids=["md", "html", "rst"],
)
def test_every_format_shows_the_same_blocks(read, name, content):
    [passage] = read(name, content)
    found = passage_blocks(passage.text)
    assert [
        (kind, passage.text[start:end].split("\n")[0], indent > 0)
        for kind, start, end, indent in found
    ] == [
        ("prose", "Do:", False),
        ("item", "1. Fill", False),
        ("item", "- oil", True),
        ("header", "| A | B |", False),
        ("row", "| 1 | 2 |", False),
        ("code", "```", False),
    ]
