"""A corpus and a knowledge graph as one source."""

import json
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

import graphqa
from graphqa import Corpus, GraphQAError, Run, index_triples

NOTES = {
    "wren.md": "# Wren lamp\n\nThe Wren lamp is a brass desk lamp. It was designed by Odo Fell.",
    "mira.md": "# Mira Holt\n\nMira Holt is a painter. She grew up in Vell.",
    "kiln.md": "# Plover kiln\n\nThe Plover kiln fires at 1,200 degrees. Tova Lind builds it.",
    "jo.md": "# Jo Li\n\nJo Li is a cook, and grew up in Sarn.",
}
TRIPLES = [
    ("birthPlace", "Odo Fell", "Tarn"),
    ("employer", "Odo Fell", "Ash Works"),
    ("painted_by", "Lark vase", "Mira Holt"),
    ("birthPlace", "Pia Roe", "Dunmere"),
    *(("daughter", "Tova Lind", name) for name in ("Ada Lind", "Eva Lind", "Ines Lind")),
    *(("pupil", "Jo Li", f"Pupil N{number}") for number in range(3000)),
    ("sells", "Ash Works", "_:b1"),
    ("price", "_:b1", "40 crowns"),
]
TEXT_FIRST = "Where was the designer of the Wren lamp born?"
TRIPLE_FIRST = "Where did the painter of the Lark vase grow up?"


@pytest.fixture(scope="module")
def sources(indexed, tmp_path_factory):
    folder = tmp_path_factory.mktemp("joined")
    (folder / "notes").mkdir()
    for name, text in NOTES.items():
        (folder / "notes" / name).write_text(text)
    graphqa.index_documents(folder / "notes", folder / "corpus")
    return {"corpus": folder / "corpus", "knowledge": indexed(TRIPLES, index_triples).index.folder}


@pytest.fixture(scope="module")
def corpus(sources):
    return Corpus(sources["corpus"], knowledge=sources["knowledge"], threshold=0)


@given(
    st.lists(st.text("abÉé -", min_size=1, max_size=4), max_size=6), st.text("abÉé -", max_size=12)
)
def test_a_scan_finds_the_names_that_trying_every_span_finds(indexed, names, text):
    names = {"zz", *filter(None, (" ".join(name.split()) for name in names))}
    graph = indexed([("r", name, "zz") for name in sorted(names)], index_triples)
    bounds = [at for at in range(len(text) + 1) if not re.fullmatch(r"\w\w", text[at - 1 : at + 1])]
    known = {name.lower() for name in graph.names(range(graph.num_entities))}
    spans = {(a, b) for a in bounds for b in bounds if text[a:b].lower() in known}
    found = graph.linker.scan(text)
    bare = str.maketrans("é", "e")
    for entity, start, end in found:
        [name] = graph.names([entity])
        assert name.lower().translate(bare) == text[start:end].lower().translate(bare)
    longest = max((b - a for a, b in spans), default=0)
    assert max((end - start for _, start, end in found), default=0) >= longest


@pytest.mark.parametrize(
    ("question", "titles", "answer", "triple"),
    [
        (TEXT_FIRST, ["Wren lamp", "Odo Fell"], "Tarn", ("Odo Fell", "birthPlace", "Tarn")),
        (
            TRIPLE_FIRST,
            ["Lark vase", "Mira Holt"],
            "Vell",
            ("Lark vase", "painted_by", "Mira Holt"),
        ),
    ],
)
def test_a_chain_crosses_between_the_kinds_and_cites_both(corpus, question, titles, answer, triple):
    first, second = corpus.search(question, 2)
    assert [first.title, second.title] == titles and second.via == titles[1]
    graph = corpus.graph(question)
    assert {*map(tuple, graph.is_triples[graph.edge_index].T.tolist())} >= {(0, 1), (1, 0)}
    found = corpus.ask(question)
    assert found.answer == answer
    assert {citation.triple for citation in found.citations} >= {triple, None}
    for citation in found.citations:
        assert citation.text in corpus.get(citation.id).passages[0].text
    assert f"{triple[2]}." in corpus.page(question)


def test_a_list_from_triples_is_whole_or_declined(corpus):
    found = corpus.ask("Who is a daughter of the builder of the Plover kiln?")
    assert {*found.answer.split("; ")} == {"Ada Lind", "Eva Lind", "Ines Lind"}
    found = corpus.ask("Who is a pupil of Jo Li?")
    assert found.answer is None and "more triples by pupil" in found.note


def test_a_hub_gives_the_triple_that_is_named_and_blank_nodes_are_passed_through(corpus):
    def triples(question):
        return {t for hit in corpus.search(question, 20) for t in getattr(hit, "triples", ())}

    found = triples("Is Pupil N999 a pupil of Jo Li?")
    assert ("Jo Li", "pupil", "Pupil N999") in found and len(found) < 50
    assert ("Ash Works", "sells / price", "40 crowns") in triples("What does Ash Works sell?")


def test_triples_that_nothing_names_change_no_search(sources, indexed):
    unrelated = indexed([("r", "Zed Quill", "Yarrow")], index_triples)
    plain, both = (Corpus(sources["corpus"], knowledge=own) for own in (None, unrelated))
    assert plain.search(TEXT_FIRST) == both.search(TEXT_FIRST)


def test_concepts_are_refused_as_triples(sources, family):
    with pytest.raises(GraphQAError, match="--conceptnet"):
        Corpus(sources["corpus"], knowledge=family)


def test_the_commands_take_both_and_fit_learns_from_triples(sources, write_lines, cli, tmp_path):
    both = ["--corpus", sources["corpus"], "--knowledge", sources["knowledge"]]
    for retriever in ("graph", "hybrid"):
        printed = cli("search", *both, "--question", TEXT_FIRST, "--retriever", retriever).stdout
        assert "Odo Fell birth place Tarn." in printed
    assert "Odo Fell" in cli("ask", TEXT_FIRST, *both[1:]).stdout

    record = {
        "question": TRIPLE_FIRST,
        "answer": "Vell",
        "relevant_passages": [{"title": "Mira Holt"}],
    }
    data = write_lines(
        [record | {"supporting_triples": [["Lark vase", "painted_by", "Mira Holt"]]}]
    )
    assert json.loads(cli("evaluate", "pretrained", data, *both, "--json").stdout)["f1"] == 100
    for run in ("graph", "bm25", "pretrained"):
        cli("evaluate", run, data, *both[2:], fails="Pass --corpus too")
    cli("build-graphs", data, "--recipe", "retriever", *both, "--out", tmp_path / "store")
    [graph] = graphqa.GraphDataset(tmp_path / "store")
    assert sorted(graph.feature("triples")[graph.y > 0].tolist()) == [0, 1]
    graphqa.fit(tmp_path / "store", tmp_path / "run", init="graph", settings={"holdout": 0})
    model = Run.load(tmp_path / "run").model
    assert model.node_input[0].weight[:, model.reads["x"].index("triples")].any()
    for knowledge, title in [(sources["knowledge"], "Lark vase"), (None, "Mira Holt")]:
        fitted = Corpus(sources["corpus"], knowledge=knowledge, retriever=tmp_path / "run")
        assert title in [hit.title for hit in fitted.search(TRIPLE_FIRST, 3)]
