"""Answers from a knowledge graph: the searches against plain ones, and the recipe as a whole."""

from collections import Counter
from itertools import product
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from torch_geometric.nn import RGCNConv

import graphqa
from benchmarks.kinship import family_questions, family_triples
from graphqa import Example, GraphQAError, Run, ask_knowledge, index_triples
from graphqa.knowledge.schema import Schema
from graphqa.knowledge.subgraph import Topic, subgraph_around
from graphqa.models.kgqa.search import Search
from graphqa.nn import RelationalConv

names = st.sampled_from("abcdef")
tables = st.lists(st.tuples(st.sampled_from("PQ"), names, names), min_size=2, max_size=14)


def walked(rows, labels, seed, returns):
    """How many walks end at each entity."""
    steps = {*rows, *((r + "_reverse", t, h) for r, h, t in rows)}
    ends = Counter([seed])
    for label in labels:
        onward = Counter()
        for relation, head, tail in steps:
            if relation == label and (returns or tail != seed):
                onward[tail] += ends[head]
        ends = +onward
    return ends


class Indifferent:
    """A scorer that prunes nothing."""

    margin = slack = np.inf
    selects = counts = False

    def __init__(self, returns):
        self.returns = np.array([returns])

    def __call__(self, readings, finished):
        return np.zeros(len(readings))


@given(rows=tables, returns=st.booleans())
def test_message_passing_counts_the_walks_that_trying_every_path_counts(indexed, rows, returns):
    graph, start = indexed(rows, index_triples), rows[0][1]
    topics = [Topic(graph.ids(start), (0, 1), False, 0)]
    subgraph = subgraph_around(graph.steps, topics, 3, 100, 1000)
    lexicon = SimpleNamespace(graph=graph, schema=Schema(graph))
    search = Search(RelationalConv(), lexicon, subgraph, topics)
    readings, found = search.run(Indifferent(returns), 3, 100, False), {}
    for reading, walks in zip(readings, search.ends(readings), strict=True):
        path = tuple(graph.relations[type] for type in reading["types"][0] if type >= 0)
        nodes = np.flatnonzero(walks)
        found[path] = dict(zip(graph.names(search.entities[nodes]), walks[nodes], strict=True))
        cited = [
            (graph.relations[type & ~1], *graph.names([source, target])[:: -1 if type % 2 else 1])
            for source, type, target in search.triples(reading, nodes)
        ]
        assert {*cited} <= {*rows}
        assert walked(cited, path, start, returns).keys() == found[path].keys()
    paths = (path for length in (1, 2, 3) for path in product(graph.relations, repeat=length))
    assert found == {path: ends for path in paths if (ends := walked(rows, path, start, returns))}


def families(indexed, count):
    return indexed([(r, h, t) for h, r, t in family_triples(count)], index_triples).index.folder


@pytest.fixture(scope="module")
def trained(indexed, write_lines, tiny_models, tmp_path_factory):
    """The encoder is random, so all that the run knows it has learned from answers."""
    folder = tmp_path_factory.mktemp("kgqa")
    questions = write_lines(family_questions(family_triples(8), 300, seed=0))
    settings = {"encoder": tiny_models / "bert", "word_dropout": 0, "dropout": 0, "epochs": 10}
    settings |= {"halve_every": 0, "least_steps": 0, "channels": 32}
    graphqa.build_graphs(
        questions,
        folder / "store",
        recipe="kgqa",
        knowledge=families(indexed, 8),
        settings=settings,
    )
    graphqa.fit(folder / "store", folder / "run")
    return folder / "run"


def test_a_users_network_trains_on_the_same_store(trained, tmp_path):
    @graphqa.register_model("walker")
    class Walker(graphqa.NodeScorer):
        def __init__(self, settings, layout, statistics):
            super().__init__(settings, layout, statistics)
            self.conv = RGCNConv(layout.channels["x"], 1, len(layout.concept_relations))

        def score(self, batch):
            return self.conv(batch.x, batch.edge_index, batch.edge_type)

    store = trained.with_name("store")
    (tmp_path / "walker.toml").write_text('architecture = "walker"\nbuilder = "topics"\nepochs = 2')
    run = graphqa.fit(store, tmp_path / "run", recipe=tmp_path / "walker.toml")
    [found] = run.predict([Example(id="q", question="Who is the dad of Cy1a0 Fell?")])
    graph = graphqa.GraphDataset(store)[0]
    assert found.answer and graph.y.any() and graph.edge_index.size(1) == len(graph.edge_type) > 0


def test_a_run_answers_about_entities_that_came_after_it(trained, indexed, write_lines, cli):
    new = family_triples(12)[len(family_triples(8)) :]
    questions = [q for q in family_questions(new, 100, seed=1) if " and " not in q["question"]]
    grown = families(indexed, 12)
    scores = graphqa.evaluate(trained, write_lines(questions), settings={"knowledge": grown})
    assert scores["hits_at_1"] > 75 and scores["f1"] > 75
    command = ["ask", "Who is the dad of Cy11a0 Fell?", "--run", trained, "--knowledge", grown]
    assert "Cy11a0 Fell › father › Al11 Fell" in cli(*command).stdout
    with pytest.raises(GraphQAError, match="takes no other graph"):
        ask_knowledge("Who is Al1 Fell?", grown, run=Run.load(trained))


def test_a_batch_gives_what_its_questions_give_alone(trained):
    texts = ["Who is nobody?", "Who was born in Town 1 and works for Firm 2?", "Al1 Fell's kid?"]
    examples = [Example(id=text, question=text) for text in texts]
    examples.append(Example(id="given", question="Who is his kid?", entities=("al1 fell", "Zed")))
    run = Run.load(trained)
    together = run.predict(examples)
    assert [p.triples for p in together] == [run.predict([e])[0].triples for e in examples]
    assert (together[0].answer, together[0].answers) == ("", ())
    assert "Al1 Fell" in together[3].triples[0]


def test_the_page_draws_the_triples_as_text(indexed, write_lines, tiny_models, tmp_path):
    graph = indexed([("<b>maker", "Wren lamp", "<img src=x>")], index_triples).index.folder
    data = write_lines(
        [{"id": "q", "question": "The maker of Wren lamp?", "answer": "<img src=x>"}]
    )
    settings = {"encoder": tiny_models / "bert", "learned": False}
    graphqa.build_graphs(data, tmp_path / "s", recipe="kgqa", knowledge=graph, settings=settings)
    page = graphqa.explain_answer(graphqa.fit(tmp_path / "s", tmp_path / "run"), data, "q")
    assert "&lt;b&gt;maker →" in page
    assert "&lt;img src=x&gt;" in page and "<img" not in page


@pytest.mark.parametrize(
    ("record", "has_graph", "message"),
    [
        ({"question": "Who is Al0 Fell?"}, False, "Pass --knowledge"),
        ({"question": "Who is Zed?"}, True, "names no entity"),
        ({"question": "Who is Al0 Fell?", "answer": "Zed"}, True, "no gold answer is an entity"),
    ],
)
def test_useless_input_is_named(indexed, write_lines, tmp_path, record, has_graph, message):
    knowledge = families(indexed, 1) if has_graph else None
    with pytest.raises(GraphQAError, match=message):
        graphqa.build_graphs(
            write_lines([record]), tmp_path / "s", recipe="kgqa", knowledge=knowledge
        )


FIRM = """Wren lamp, designedBy, Odo Fell; Lark vase, designedBy, Odo Fell; Odo Fell, born_in, Tarn;
    Mira Holt, born_in, Tarn; Odo Fell, reports_to, Mira Holt; Mira Holt, reports_to, Jo Li;
    Wren lamp, release_year, 1931; Lark vase, material, glass; Jo Li, born_in, Vell;
    Never-Dim, part_of, Wren lamp; Never-Dim, made_by, Jo Li; Lark vase, owned_by, Jo Li"""


@pytest.fixture(scope="module")
def untrained(indexed):
    rows = [[cell.strip() for cell in row.split(",")] for row in FIRM.split(";")]
    return indexed([(r, h, t) for h, r, t in rows], index_triples)


@pytest.mark.parametrize(
    ("question", "answers"),
    [
        ("Where was the designer of the Wren lamp born?", {"Tarn"}),
        ("what did odo fell design", {"Wren lamp", "Lark vase"}),
        ("When was the Wren lamp released?", {"1931"}),
        ("Where were the designers of the Lark vase born?", {"Tarn"}),
        ("Who reports to Mira Holt?", {"Odo Fell"}),
        ("Who does Mira Holt report to?", {"Jo Li"}),
        ("Who designed both the Lark vase and the Wren lamp?", {"Odo Fell"}),
        ("What is the salary of the designer of the Wren lamp?", set()),
        ("What did Odo Fell design after 1931?", set()),
        ("How old is the Wren lamp?", set()),
        ("How many lamps were sold by Odo Fell?", set()),
        ("Who was born in Tarn and reports to Jo Li?", {"Mira Holt"}),
        ("Who made Never Dim?", {"Jo Li"}),
        ("What is Never-Dim a part of?", {"Wren lamp"}),
        ("What does Jo Li own?", {"Lark vase"}),
        ("Who wasn't born in Tarn?", set()),
        ("Was Jo Li born in Tarn?", set()),
        ("Who was born in Vell and reports to Jo Li?", set()),
        ("What is the salary of Mira Holt?", set()),
        ("When was the Lark vase released?", set()),
        ("Where was Priya Raman born?", set()),
    ],
)
def test_relations_are_matched_by_name_with_no_training(untrained, question, answers):
    found = ask_knowledge(question, untrained)
    assert {*found.answers} == answers
    assert (found.answer is None) == bool(found.note) == (not found.triples) == (not answers)


@pytest.fixture(scope="module")
def atlas(tmp_path_factory):
    """Eight lands, each with a lake and a few towns. The last has 500 towns."""
    lines = ["@prefix : <http://example.org/> ."]
    for land in range(8):
        lines += [f":Land{land} a :Land .", f":Mere{land} a :Lake ; :liesIn :Land{land} ."]
        for town in range(500 if land == 7 else 2 + land):
            people = 3000 + 100 * land + 7 * ((town + land) % (2 + land)) + 1000 * (town == 499)
            lines.append(
                f":Burg{land}x{town} a :Town ; :liesIn :Land{land} ; :population {people} ."
            )
    lines.append(':Land0 :anthem [ :composer "Odo Fell" ] .')
    folder = tmp_path_factory.mktemp("atlas")
    (folder / "atlas.ttl").write_text("\n".join(lines))
    return index_triples(folder / "atlas.ttl", folder / "index")


@pytest.mark.parametrize(
    ("question", "answers"),
    [
        ("Which lakes lie in Land2?", {"Mere2"}),
        ("How many towns lie in Land2?", {"4"}),
        ("How many towns lie in the land that Mere7 lies in?", {"500"}),
        ("Who is the composer of the anthem of Land0?", {"Odo Fell"}),
        ("What is the anthem of Land0?", {"Odo Fell"}),
        ("What is the largest town in Land2?", set()),
        ("Which towns flooded Land2?", set()),
    ],
)
def test_classes_counts_and_blank_nodes_with_no_training(atlas, question, answers):
    assert {*ask_knowledge(question, atlas).answers} == answers


def test_fit_learns_selections_from_answers_and_they_are_exact_at_a_hub(
    atlas, write_lines, tmp_path
):
    records = [
        {"question": f"{words} Land{land}?", "answers": answers}
        for land in range(7)
        for words, answers in [
            ("What is the largest town in", [f"Burg{land}x1"]),
            ("What is the smallest town in", [f"Burg{land}x{2 % (2 + land)}"]),
            ("Give the number of towns in", [str(2 + land)]),
            ("Which towns are in", [f"Burg{land}x{town}" for town in range(2 + land)]),
        ]
    ]
    arguments = {"knowledge": atlas.index.folder, "settings": {"max_edges": 50, "epochs": 12}}
    graphqa.build_graphs(write_lines(records), tmp_path / "store", recipe="kgqa", **arguments)
    run = graphqa.fit(tmp_path / "store", tmp_path / "run")

    def answers(words):
        return ask_knowledge(f"{words} Land7?", atlas, run=run).answers

    assert answers("What is the largest town in") == ("Burg7x499",)
    assert answers("Give the number of towns in") == ("500",)
    assert len(answers("Which towns are in")) == 500
    assert not answers("What is the budget of the largest town in")
