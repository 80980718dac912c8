"""Answers from a knowledge graph: the searches against plain ones, and the recipe as a whole."""

from collections import Counter
from itertools import product

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import graphqa
from benchmarks.kinship import family_questions, family_triples
from graphqa import Example, GraphQAError, Run, ask_knowledge, index_triples
from graphqa.knowledge.relation_paths import RelationPaths
from graphqa.models.kgqa.planner import Plan, PlanScorer, Taught, log_likelihood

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


@given(rows=tables, returns=st.booleans(), seed=st.integers(0, 99))
def test_the_searches_find_what_trying_every_path_finds(indexed, rows, returns, seed):
    graph = indexed(rows, index_triples)
    search, start, answers = RelationPaths(graph), rows[0][1], {rows[0][2], rows[1][2]}
    types = range(len(graph.relations))
    paths = [path for length in (1, 2, 3) for path in product(types, repeat=length)]

    def ends(path, returns):
        return walked(rows, [graph.relations[type] for type in path], start, returns)

    def f1(path, returns):
        return 2 * len(answers & {*ends(path, returns)}) / (len(answers) + len(ends(path, returns)))

    scores = {key: f1(*key) for key in product(paths, (False, True))}
    matches = search.matches(graph.ids(start), graph.ids(answers), 3, 0.7)
    assert {
        (match.reached.path, either): match.f1
        for match in matches
        for either in (False, True)
        if match.returns in (either, None)
    } == {key: own for key, own in scores.items() if own >= 0.7 * max(scores.values())}

    torch.manual_seed(seed)
    length, relation = torch.randn(1, 3).log_softmax(1), torch.randn(1, 6, len(types))
    plan = Plan(length, relation.log_softmax(2), torch.randn(1, 6), torch.zeros(1), torch.zeros(1))
    taught = [
        Taught(np.array([(*path, -1, -1)[:3]]), np.array([-1]), np.zeros(1, "f4")) for path in paths
    ]
    repeated = Plan(*(part.expand(len(paths), *part.shape[1:]) for part in plan))
    chances = dict(zip(paths, log_likelihood(repeated, taught).tolist(), strict=True))
    assert np.exp([*chances.values()]).sum() == pytest.approx(1, abs=1e-4)
    scorer = PlanScorer(*(part[0].numpy() for part in plan[:3]))
    found = search.best(graph.ids(start), scorer, 3, returns, beam=100)
    real = [path for path in paths if ends(path, returns)]
    assert bool(found) == bool(real)
    if real:
        score, reached = found
        assert score == pytest.approx(max(chances[path] for path in real), abs=1e-4)
        walks = dict(zip(search.names(reached.entities), reached.walks, strict=True))
        assert walks == ends(reached.path, returns)
        behind = [(r, h, t) for h, r, t in search.triples(reached, np.arange(len(walks)))]
        assert {*behind} <= {*rows}
        labels = [graph.relations[type] for type in reached.path]
        assert walked(behind, labels, start, returns).keys() == walks.keys()


def families(indexed, count):
    return indexed([(r, h, t) for h, r, t in family_triples(count)], index_triples).index.folder


@pytest.fixture(scope="module")
def trained(indexed, write_lines, tiny_models, tmp_path_factory):
    """The encoder is random, so all that the run knows it has learned from answers."""
    folder = tmp_path_factory.mktemp("kgqa")
    questions = write_lines(family_questions(family_triples(8), 300, seed=0))
    settings = {"encoder": tiny_models / "bert", "word_dropout": 0, "dropout": 0, "epochs": 10}
    settings |= {"halve_every": 0, "channels": 32}
    graphqa.build_graphs(
        questions,
        folder / "store",
        recipe="kgqa",
        knowledge=families(indexed, 8),
        settings=settings,
    )
    graphqa.fit(folder / "store", folder / "run")
    return folder / "run"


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
    assert "&lt;b&gt;maker →" in page and "1 of 1 triples" in page and "<img" not in page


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
    from graphqa.api.knowledge import _open

    rows = [[cell.strip() for cell in row.split(",")] for row in FIRM.split(";")]
    graph = indexed([(r, h, t) for h, r, t in rows], index_triples)
    return graph, _open(None, graph.index.folder.resolve(), {}, None)


@pytest.mark.parametrize(
    ("question", "answers"),
    [
        ("Where was the designer of the Wren lamp born?", {"Tarn"}),
        ("what did odo fell design", {"Wren lamp", "Lark vase"}),
        ("When was the Wren lamp released?", {"1931"}),
        ("Where were the designers of the Lark vase born?", {"Tarn"}),
        ("Who reports to Mira Holt?", {"Odo Fell"}),
        ("Who does Mira Holt report to?", {"Jo Li"}),
        ("What has the same designer as the Lark vase?", {"Wren lamp"}),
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
    graph, run = untrained
    found = ask_knowledge(question, graph, run=run)
    assert {*found.answers} == answers
    assert (found.answer is None) == bool(found.note) == (not found.triples) == (not answers)


def test_words_that_no_relation_stands_for_are_named(untrained):
    graph, run = untrained
    found = ask_knowledge("What is the salary of the designer of the Wren lamp?", graph, run=run)
    assert found.note == "No relation was matched to: salary."
