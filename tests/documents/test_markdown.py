import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from graphqa.documents import markdown
from graphqa.documents.cutting import WHOLE_CHARACTERS, to_passages
from graphqa.documents.files import split_text
from graphqa.errors import GraphQAError

LONG = (
    "The lamp of {} was made of brass and glass, "
    "and it stood for many years in the hall at Tarn, unlit."
)


def places(passages):
    return [(p.document, p.title, p.headings, p.line, p.text) for p in passages]


def test_each_subject_of_a_file_is_a_document(read):
    text = "# Odo Fell\n\nAn engineer.\n\n## Early life\n\nTarn.\n\n"
    text += "# Mira Holt\n\n## Early life\n\nVell."
    assert places(read("people.md", text)) == [
        (0, "Odo Fell", (), 3, "An engineer."),
        (0, "Odo Fell", ("Early life",), 7, "Tarn."),
        (1, "Mira Holt", ("Early life",), 13, "Vell."),
    ]


@pytest.mark.parametrize("name", ["services.md", "services.txt"])
def test_a_comment_in_a_fence_is_no_heading(read, name):
    body = "```bash\n# restart the worker\n\nwren restart\n```\n\nIt listens on port 9340."
    assert places(read(name, f"# Wren service\n\n{body}\n")) == [(0, "Wren service", (), 3, body)]


@pytest.mark.parametrize(
    ("name", "text", "title", "headings"),
    [
        ("p17.md", "---\ntitle: 1984\n---\n# Plot\nA.", "1984", ("Plot",)),
        ("p17.md", "---\nTitle: Wren\n---\n# Wren\nA.", "Wren", ()),
        ("p17.md", "Wren *lamp*\n====\nA.", "Wren lamp", ()),
        ("Jo Li.md", "A.", "Jo Li", ()),
        ("Jo Li.md", "# Early life\nA.", "Jo Li", ("Early life",)),
        ("Jo Li.md", "# Her lamps\nB.\n# Her vases\nA.", "Jo Li", ("Her vases",)),
        ("README.md", "# Wren\n# On Windows\nB.\n# 2. Usage\nA.", "Wren", ("2. Usage",)),
        ("README.md", "# Usage\nA.", "", ("Usage",)),
        ("wren_lamp.txt", "A.", "wren lamp", ()),
        ("Wren lamp 0123456789abcdef0123456789abcdef.md", "A.", "Wren lamp", ()),
        ("2024-03-01.md", "A.", "2024-03-01", ()),
        ("note-17.md", "A.", "", ()),
        ("p17.md", "A.", "", ()),
    ],
)
def test_titles(read, name, text, title, headings):
    last = read(name, text)[-1]
    assert (last.title, last.headings, last.text) == (title, headings, "A.")


def test_front_matter(read):
    text = '---\ntitle: Odo Fell\naliases:\n- Odo\nborn: "[[Tarn]]"\ntags:\n- person\n---\nA man.'
    [passage] = read("lamp maker.md", text)
    assert (passage.aliases, passage.links, passage.line) == (("Odo", "lamp maker"), ("Tarn",), 5)
    assert passage.text == 'born: "[[Tarn]]"\ntags:\n- person\n\nA man.'
    assert read("p1.md", "---\naliases: [Lamp maker]\n---\n")[0].aliases == ("Lamp maker",)


@pytest.mark.parametrize(
    "front",
    [
        "---\ntitle: Wren\ndate: 2021-04-05\nTags: [a, b]\nby: Odo\n---",
        "+++\ntitle = 'Wren'\ndate = 2021-04-05\nTags = ['a', 'b']\n[params]\nby = 'Odo'\n+++",
    ],
)
def test_front_matter_gives_a_title_a_date_and_fields(read, front):
    [passage] = read("2020-01-01.md", f"{front}\nIt glows.")
    assert (passage.title, passage.date) == ("Wren", "2021-04-05")
    assert passage.fields == (("date", "2021-04-05"), ("tags", "a"), ("tags", "b"), ("by", "Odo"))
    assert passage.text.startswith("date: 2021-04-05\nTags: ")


@pytest.mark.parametrize(
    ("name", "text", "shown"),
    [
        ("p1.md", "At nine. <!-- seven\n\neight --> Daily.", "At nine. Daily."),
        ("p1.md", "At nine. %%seven%%\n\n[//]: # (eight)\n\n<p hidden>six</p>", "At nine."),
        ("p1.md", "It costs ~~95~~ <del>90</del>80.", "It costs 80."),
        ("p1.md", "2<sup>16</sup> of H<sub>2</sub>O", "2^16 of H2O"),
        (
            "p1.md",
            "`<!-- a -->`\n```\n\n~~b~~\n```\n<!-- c -->\n```\nd\n```",
            "`<!-- a -->` ``` ~~b~~ ``` ``` d ```",
        ),
        ("p1.md", "<table><tr><th>a<th>b\n<tr><td>1<td>2</table>", "| a | b | |---| | 1 | 2 |"),
        (
            "p1.mdx",
            "import {\n  A,\n} from 'a';\nexport const b = {\n  c: 7,\n};\n\nimport it.",
            "import it.",
        ),
        (
            "p1.mdx",
            '<Tab label="Linux" on={() => 1}>\n\n    Run. {/* 7\n\n8 */}\n</Tab>',
            "Linux Run.",
        ),
    ],
    ids=range(8),
)
def test_what_a_reader_does_not_see_is_left_out(read, name, text, shown):
    *passages, last = read(name, f"{text}\n\n## End\nA.")
    assert " ".join(word for p in passages for word in p.text.split()) == shown
    assert last.line == text.count("\n") + 4


def test_what_only_looks_like_front_matter_is_kept(read):
    losses = []
    [passage] = read("p1.md", "---\ntitle: a: b\n---\nText.", warn=losses.append)
    assert passage.text == "title: a: b\n\nText."
    assert "not valid YAML" in losses[0]
    assert read("p1.md", "---\n\nOne.\n\n---\n\nTwo.")[0].text.split() == ["One.", "Two."]


def test_links(read):
    text = (
        "See [[Odo Fell|him]], [[places/Tarn#Mill]], [[#Here]], [a](../Mira%20Holt.md#x), [b][r],\n"
        "[c](https://example.org/d.md), ![e](f.png), `wren run` and `[[code]]`.\n\n"
        "| A |\n|---|\n| [[Vell\\|there]] |\n\n```\n[[Nothing]]\n```\n\n[r]: lamps/wren.html"
    )
    links = ("Odo Fell", "Tarn", "Mira Holt", "wren", "wren run", "[[code]]", "Vell")
    assert read("p1.md", text)[0].links == links


def test_a_link_stays_with_its_part_of_a_long_paragraph(read):
    passages = read("p1.md", " ".join(LONG.format(f"[[N{n}]]") for n in range(300)))
    assert len(passages) > 20
    assert all(p.links == tuple(re.findall(r"N\d+", p.text)) for p in passages)
    assert all(p.text.endswith("unlit.") for p in passages)


def test_a_heading_with_no_body_is_kept(read):
    passages = read("p1.md", "# Plans\n## Buy brass\n## Sell\n### Lamps\nTen.\n## Rest")
    assert [(p.headings, p.text) for p in passages] == [
        ((), "Buy brass"),
        (("Sell", "Lamps"), "Ten."),
        ((), "Rest"),
    ]
    assert [p.text for p in read("p1.md", "# Wren lamp")] == ["Wren lamp"]


@pytest.mark.parametrize(
    ("lead", "row"),
    [("Odo made these:\n", "- lamp {}"), ("Made:\n| Lamp |\n|---|\n", "| lamp {} |")],
)
def test_a_lead_in_and_a_header_are_repeated(read, lead, row):
    rows = [row.format(n) for n in range(60)]
    passages = read("p1.md", lead + "\n".join(rows), max_characters=200)
    assert len(passages) > 3
    assert all(p.text.startswith(lead) and len(p.text) <= 200 for p in passages)
    assert [line for p in passages for line in p.text.removeprefix(lead).split("\n")] == rows


def test_a_list_that_fits_is_not_parted_from_its_lead_in(read):
    listed = "Odo made these:\n\n- a lamp\n  - of brass\n- a vase"
    passages = read("p1.md", f"{LONG}\n\n{listed}", max_characters=130)
    assert [p.text for p in passages] == [LONG, listed]


def test_code_stays_whole_up_to_its_limit(read):
    code = "Run this:\n\n```sh\n" + "wren restart\n\n" * 200 + "```"
    assert [p.text for p in read("p1.md", code)] == [code]
    passages = read("p1.md", "```sh\n" + "wren restart\n" * 1000 + "```")
    assert all(re.fullmatch(r"```sh\n(wren restart\n)+```", p.text) for p in passages)
    assert sum(p.text.count("wren") for p in passages) == 1000
    assert max(len(p.text) for p in passages) <= WHOLE_CHARACTERS + 10


@pytest.mark.parametrize("between", ["\n\n", "\n"])
def test_plain_paragraphs_stand_alone(between):
    paragraphs = [f"{LONG} {LONG.format(n)} {LONG}" for n in range(4)]
    assert [p.text for p in split_text(between.join(paragraphs))] == paragraphs


def test_very_short_plain_paragraphs_are_packed():
    passages = split_text(f"A painter.\r\n\r\nShe grew up in Vell.\r\n\r\n{LONG} {LONG}", "Mira")
    assert [(p.title, p.line) for p in passages] == [("Mira", 1), ("Mira", 5)]
    with pytest.raises(GraphQAError, match="cannot be 0 characters"):
        split_text("A.", max_characters=0)


def test_accents_are_composed_and_lone_surrogates_replaced():
    [passage] = split_text("Zoe\u0308 \ud83d", "Rene\u0301")
    assert (passage.title, passage.text) == ("René", "Zoë \ufffd")


STARTS = ["", "", "", "- ", "  - ", "1. ", "> ", "    ", "## ", "| ", "[", "<p>"]
LINES = st.tuples(st.sampled_from(STARTS), st.integers(1, 30), st.sampled_from(["", ".", ":"]))
MARKS = st.sampled_from(["", "", "", "```", "---", "|-|", "-"])


@given(st.lists(LINES | MARKS, max_size=40), st.integers(60, 400), st.booleans())
def test_no_word_is_lost_and_each_keeps_its_line(lines, size, plain):
    text = "\n".join(
        line if isinstance(line, str) else line[0] + f"w{n} " * line[1] + "end" + line[2]
        for n, line in enumerate(lines, 1)
    )
    outline = markdown.read_text(text) if plain else markdown.read_markdown(text)
    placed = set()
    for passage in to_passages(outline, "", size):
        placed.update(re.findall(r"w\d+", " ".join([passage.title, *passage.headings])))
        for number, line in enumerate(passage.text.split("\n"), passage.line):
            placed.update(re.findall(rf"w{number}\b", line))
    assert placed == set(re.findall(r"w\d+", text))


@given(st.text("ab1. \n\t\xa0-*:&\\", max_size=30), st.booleans())
def test_text_with_no_markup_is_read_as_the_parser_reads_it(text, plain):
    def seen(blocks):
        return [(b.kind, b.text, b.line, b.depth) for b in blocks if b.text]

    assert seen(markdown._blocks(text, plain=plain)) == seen(markdown._parsed(text, plain=plain))
