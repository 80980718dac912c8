import json
import random
import zlib
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import graphqa
from graphqa import Example, GraphDataset, GraphQAError, Run, build_graphs, evaluate, fit
from graphqa.knowledge import grounding
from graphqa.knowledge.grounding import RESEMBLES, SAME, Grounder
from graphqa.training.batches import Loader

SIZES = {"train": 160, "test": 80}


@pytest.fixture(scope="module")
def world(tmp_path_factory, tiny_models):
    """Made-up tools. Each is near three things, but its use is the answer; a fourth is far off."""
    folder, generator = tmp_path_factory.mktemp("world"), random.Random(0)
    words = [
        f"{a}{b}{c}x" for a in "bdgklmnprt" for b in ("ar", "il", "om", "un") for c in range(40)
    ]
    generator.shuffle(words)
    triples = []
    for part, size in SIZES.items():
        with (folder / f"{part}.jsonl").open("w") as file:
            for _ in range(size):
                tool, far, *things = (words.pop() for _ in range(6))
                relations = ["UsedFor", "AtLocation", "AtLocation"]
                triples += [(r, tool, thing) for r, thing in zip(relations, things, strict=False)]
                triples.append(("UsedFor", far, things[3]))
                record = {"question": f"Why a {tool}?", "candidates": things, "answers": things[:1]}
                print(json.dumps(record), file=file)
    (folder / "triples.tsv").write_text("".join("\t".join(triple) + "\n" for triple in triples))
    graphqa.index_conceptnet(folder / "triples.tsv", folder / "index")
    for part in SIZES:
        build(folder / f"{part}.jsonl", folder / part, folder, tiny_models)
    return folder


def build(path, out, world, tiny_models, **settings):
    settings = {"encoder": tiny_models / "bert", "batch_size": 16, **settings}
    return build_graphs(
        path, out, recipe="commonsense", knowledge=world / "index", settings=settings
    )


@pytest.fixture(scope="module")
def runs(world):
    return {
        graph: fit(world / "train", world / graph, settings={"graph": graph, "epochs": 6})
        for graph in ("full", "none", "shuffled")
    }


def test_only_the_graph_knows_the_answers(world, runs):
    scores = {graph: evaluate(run, world / "test")["accuracy"] for graph, run in runs.items()}
    assert scores["full"] >= 95
    assert max(scores["none"], scores["shuffled"]) <= 40


def test_an_answer_names_the_triple_behind_it(world, runs):
    graphs = GraphDataset(world / "test")[:1]
    example, [prediction] = graphs.example(0), runs["full"].predict(graphs)
    assert prediction.triples == ((example.question[6:-1], "UsedFor", example.answers[0]),)


@pytest.mark.parametrize("graph", ["full", "none", "shuffled"])
def test_a_batch_gives_what_its_questions_give_alone(world, runs, graph):
    first = GraphDataset(world / "test").example(0)
    examples = [
        Example(id="unlinked", question="?", candidates=("unheard of", "")),
        first,
        first.model_copy(update={"candidates": first.candidates[::-1], "answers": ()}),
        first.model_copy(update={"candidates": first.answers}),
    ]
    together = runs[graph].predict(examples)
    for example, prediction in zip(examples, together, strict=True):
        [alone] = runs[graph].predict([example])
        assert prediction.scores == pytest.approx(alone.scores, abs=1e-3)
    [stored] = Run.load(world / graph).predict(GraphDataset(world / "test")[:1])
    for prediction in together[1:3]:
        assert prediction.scores == pytest.approx(stored.scores, abs=1e-3)


def test_without_the_graph_nothing_of_it_is_read(world, runs, tiny_models, tmp_path):
    (tmp_path / "triples.tsv").write_text("".join((world / "triples.tsv").open().readlines()[-5:]))
    graphqa.index_conceptnet(tmp_path / "triples.tsv", tmp_path / "index")
    build(world / "test.jsonl", tmp_path / "bare", tmp_path, tiny_models)
    rich, bare = (
        runs["none"].predict([*GraphDataset(s)]) for s in (world / "test", tmp_path / "bare")
    )
    for ours, theirs in zip(rich, bare, strict=True):
        assert ours.scores == pytest.approx(theirs.scores, abs=1e-3)


@pytest.mark.parametrize("graph", ["full", "none"])
def test_fine_tuning_trains_every_weight_and_is_kept(world, tmp_path, graph):
    graphs = GraphDataset(world / "train")[:20]
    run = fit(graphs, tmp_path / "run", settings={"fine_tune": True, "graph": graph, "epochs": 1})
    loaded = Loader(graphs, torch.device("cpu")).load(range(len(graphs)))
    run.model.zero_grad()
    run.model(loaded.batch, loaded.examples).sum().backward()
    weights = run.model.trained_parameters()
    assert [name for name, weight in weights.items() if weight.grad is None] == []
    assert any(weight.any() for name, weight in weights.items() if name.endswith(".change"))
    assert Run.load(tmp_path / "run").predict(graphs) == run.predict(graphs)


def test_an_encoder_decoder_is_fine_tuned_too(world, tiny_models, tmp_path):
    build(world / "test.jsonl", tmp_path / "s", world, tiny_models, encoder=tiny_models / "t5")
    graphs = GraphDataset(tmp_path / "s")[:8]
    run = fit(graphs, tmp_path / "run", settings={"fine_tune": True, "epochs": 1})
    assert all(weight.any() for weight in run.model.pairs.parameters() if weight.requires_grad)


def test_the_commands_train_answer_and_explain(world, tiny_models, tmp_path, cli):
    questions, store, run = world / "test.jsonl", tmp_path / "store", tmp_path / "run"
    options = ["--recipe", "commonsense", "--set", f"encoder={tiny_models / 'bert'}"]
    cli("build-graphs", questions, *options, "--out", store, fails="Pass --knowledge")
    cli("build-graphs", questions, *options, "--out", store, "--knowledge", world / "index")
    cli("fit", store, "--out", run, "--set", "epochs=1")
    assert json.loads(cli("evaluate", run, questions, "--json").stdout)["examples"] == SIZES["test"]
    example = GraphDataset(store).example(0)
    assert example.question[6:-1] in graphqa.explain_answer(run, store, example.id)
    cli("fit", store, "--out", tmp_path / "bag", "--recipe", "bag", fails="another kind of graph")


@pytest.mark.parametrize(
    ("question", "candidates", "cause"),
    [
        ("Why a {tool}?", [], "no candidates"),
        ("Why a saw?", ["{tool}", "b"], "name nothing that the knowledge graph holds"),
        ("Why a {tool}?", ["wood", "iron"], "holds none of their candidates"),
    ],
)
def test_empty_graphs_name_their_cause(
    world, tiny_models, write_lines, question, candidates, cause
):
    tool = (world / "triples.tsv").read_text().split()[1]
    candidates = [candidate.format(tool=tool) for candidate in candidates]
    path = write_lines([{"question": question.format(tool=tool), "candidates": candidates}])
    with pytest.raises(GraphQAError, match=cause):
        build(path, path.parent / "store", world, tiny_models)


def test_what_is_left_out_is_counted(world, tiny_models, write_lines, monkeypatch):
    monkeypatch.setattr(grounding, "MAX_CHOICE_TRIPLES", 2)
    _, tool, use, _, _, place = (world / "triples.tsv").read_text().split()[:6]
    record = {"question": f"A {use} or a {place}?", "candidates": [tool, "b"], "documents": ["A"]}
    path = write_lines([record])
    counts = build(path, path.parent / "store", world, tiny_models, max_concepts=1)
    assert counts["choices kept only their 2 heaviest triples"] == 1
    assert counts["concepts past max_concepts were left out"] == 1
    assert counts["candidates have no link to their question"] == 1
    assert counts["documents were not read"] == 1


def unit_vectors(names):
    rows = np.array([np.random.default_rng(zlib.crc32(n.encode())).normal(size=4) for n in names])
    return (rows / np.linalg.norm(rows, axis=1, keepdims=True)).astype(np.float32)


NAMES = ["ant", "bee", "cow", "dog", "eel", "fox"]
_triple = st.tuples(st.sampled_from(["IsA", "HasA"]), *[st.sampled_from(NAMES)] * 2)


@given(triples=st.sets(_triple, max_size=12), asked=st.sets(st.sampled_from(NAMES), min_size=1))
def test_links_are_those_of_a_plain_search(tmp_path_factory, triples, asked):
    triples = {triple for triple in triples if triple[1] != triple[2]} | {("IsA", "ant", "bee")}
    folder = Path(tmp_path_factory.mktemp("links"))
    (folder / "triples.tsv").write_text("".join("\t".join(t) + "\n" for t in triples))
    graphqa.index_conceptnet(folder / "triples.tsv", folder / "index")
    grounder = Grounder(graphqa.KnowledgeGraph.load(folder / "index"), unit_vectors, 4)
    [concepts] = grounder.concepts([" and ".join(sorted(asked))])
    [choice] = grounder.neighbours(["Ant"], Counter())
    grounder.load_vectors([concepts, choice.entities])
    links = grounder.links(choice, concepts, max_bridges=99)

    steps = triples | {(f"{relation}_reverse", tail, head) for relation, head, tail in triples}
    joined = {(head, tail) for _, head, tail in steps}
    neighbours = sorted(tail for head, tail in joined if head == "ant")
    known = asked & {head for head, _ in joined}
    closest = {
        (neighbours[(unit_vectors(neighbours) @ unit_vectors([c]).T).argmax()], c) for c in known
    }
    bridges = {(n, c) for n in neighbours for c in known if (n, c) in joined}
    ends = [
        *zip(
            *map(grounder.names, (choice.entities[links.step], concepts[links.concept])),
            strict=True,
        )
    ]
    assert sorted(ends) == sorted(closest | bridges)
    columns = links.step, links.onward_type, links.shared
    for (neighbour, concept), step, onward, shared in zip(ends, *columns, strict=True):
        assert (grounder.relations[choice.types[step]], "ant", neighbour) in steps
        degrees = [sum(head == n for _, head, _ in steps) for n, c in bridges if c == concept]
        assert shared == pytest.approx(np.log1p((1 / np.log1p(degrees)).sum()))
        if (neighbour, concept) in joined:
            assert (grounder.relations[onward], neighbour, concept) in steps
        else:
            assert onward == (SAME if neighbour == concept else RESEMBLES)
