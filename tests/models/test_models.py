"""What must hold for every trained model."""

import random
from copy import deepcopy

import pytest
import torch
from torch.testing import assert_close

from graphqa import GraphDataset, build_graphs, compare, fit, read_examples
from graphqa.datasets.generated import party_examples
from graphqa.graphs.place import Place
from graphqa.models.bag import answer_priors, count_answers
from graphqa.training.batches import Loader

CPU = torch.device("cpu")
SMALL = {
    "word_channels": 4,
    "lstm_channels": 4,
    "decoder_channels": 8,
    "attention_channels": 4,
    "min_count": 1,
}
VARIANTS = {
    "bag": ("bag", {}),
    "bag-paper": ("bag-paper", {"channels": 8}),
    "no attention": ("bag", {"attention": "none", "edge_types": 1, "pooling": "max"}),
    "one-way, no vectors": ("bag", {"attention": "one-way", "use_contextual": False}),
    "mhpgm": ("mhpgm", {"focus_tokens": 6}),
    "noic": ("noic", {"memory": "paths,concepts,entities", "focus_tokens": 6, "beams": 3}),
    "noic-paper": ("noic-paper", SMALL),
    "reader": ("reader", {"lora_rank": 2, "max_answer_tokens": 3, "reading_share": 1}),
}


@pytest.fixture(scope="module")
def everything(tales, write_lines, tiny_models, tmp_path_factory):
    """A store for all recipes: four examples with candidates, one with no node, then the tales."""
    nothing = {"question": "x", "documents": ["None."], "candidates": ["a", "b"], "answers": ["b"]}
    inputs = [write_lines([*party_examples(3, seed=0), nothing]), tales[0]]
    out = tmp_path_factory.mktemp("stores") / "everything"
    settings = {"encoder": tiny_models / "bert", "names": "capitals"}
    build_graphs(inputs, out, recipe="noic", conceptnet=tales[1], settings=settings)
    return GraphDataset(out, edges=False)


@pytest.fixture(scope="module", params=VARIANTS)
def trained(request, everything, tiny_models, tmp_path_factory):
    recipe, settings = VARIANTS[request.param]
    dataset = everything[:4] if recipe.startswith("bag") else everything
    if recipe == "reader":
        settings = {**settings, "model": tiny_models / "t5"}
    settings = {**settings, "epochs": 3, "holdout": 0, "batch_size": 16}
    return fit(dataset, tmp_path_factory.mktemp("run"), recipe=recipe, settings=settings), dataset


def losses(model, dataset, positions):
    loaded = Loader(dataset, CPU).load(positions)
    return model(loaded.batch, loaded.examples)


def test_every_parameter_gets_a_gradient(trained):
    run, dataset = trained
    run.model.zero_grad()
    losses(run.model, dataset, range(len(dataset))).sum().backward()
    weights = run.model.trained_parameters()
    assert [name for name, w in weights.items() if w.grad is None or not w.grad.any()] == []


def test_a_batch_gives_the_finite_losses_and_answers_of_its_examples_alone(trained):
    run, dataset = trained
    together = losses(run.model, dataset, range(len(dataset)))
    alone = torch.cat([losses(run.model, dataset, [i]) for i in range(len(dataset))])
    assert together.isfinite().all()
    assert_close(together, alone, atol=1e-4, rtol=1e-4)
    for i, prediction in enumerate(run.predict(dataset)):
        [single] = run.predict(dataset[[i]])
        assert single.answer == prediction.answer
        assert single.scores == (prediction.scores and pytest.approx(prediction.scores, abs=1e-4))


def test_the_order_of_candidates_changes_nothing(trained):
    run, dataset = trained
    examples = [dataset.example(i) for i in range(4)]
    turned = [e.model_copy(update={"candidates": e.candidates[::-1]}) for e in examples]
    assert run.predict(turned) == run.predict(examples)
    assert sum(run.predict(examples)[0].scores.values()) == pytest.approx(1, abs=1e-5)


def test_it_trains_in_bf16(trained):
    run, dataset = trained
    exact = losses(run.model, dataset, range(len(dataset)))
    with torch.autocast("cpu", torch.bfloat16):
        half = losses(deepcopy(run.model), dataset, range(len(dataset)))
    half.sum().backward()
    assert_close(half.float(), exact, atol=0.3, rtol=0.05)


def test_the_papers_bag_listens_to_its_edges(everything, tmp_path):
    settings = {"channels": 8, "epochs": 0}
    model = fit(everything[:3], tmp_path / "run", recipe="bag-paper", settings=settings).model
    loaded = Loader(everything, CPU).load([0])
    linked = model.mention_probabilities(loaded.batch, loaded.examples)
    loaded.batch.doc = loaded.batch.entity = torch.arange(loaded.batch.num_nodes)
    assert (
        model.mention_probabilities(loaded.batch, loaded.examples) / linked - 1
    ).abs().max() > 1e-4


def test_bag_learns_two_hops_from_its_graph_and_from_nothing_else(write_lines, tmp_path):
    generator, records = random.Random(0), []
    for _ in range(80):
        line = generator.sample(["Oss", "Ulm", "Tarn", "Vell", "Pau", "Gap"], 6)
        documents = [f"After {line[i - 1]} comes {line[i]}." for i in range(6)]
        record = {"question": f"What is two after {line[0]}?", "candidates": line[1:]}
        records.append(record | {"documents": generator.sample(documents, 6), "answers": [line[2]]})
    build_graphs(write_lines(records), tmp_path / "s", settings={"encoder": "none"})
    # Other columns tell how a document is linked to the subject's, without any graph.
    kept = torch.tensor([n in ("document_mentions_subject", "before_break") for n in Place._fields])
    graphs = GraphDataset(tmp_path / "s", transform=lambda g: g.update({"place": g.place * kept}))
    settings = {"use_prior": False, "attention": "none", "edge_types": 2, "epochs": 6}
    settings |= {"learning_rate": 0.02, "dropout": 0, "weight_decay": 0, "batch_size": 8}
    runs = [fit(graphs[:40], tmp_path / f"{n}", settings=settings | {"hops": n}) for n in (0, 3)]
    without, with_graph = (row["score"] for row in compare(runs, graphs[40:])["runs"])
    assert without <= 60 and with_graph >= 95


def test_an_examples_prior_in_training_is_that_of_the_other_examples(party):
    first, *rest = read_examples(party)
    left_out = answer_priors(count_answers([first, *rest]), [first], counted=True)
    assert left_out.any()
    assert left_out.equal(answer_priors(count_answers(rest), [first], counted=False))


@pytest.mark.parametrize(
    ("recipe", "expected"), [("majority", ["oss", "ulm"]), ("tfidf", ["tarn", "tarn"])]
)
def test_the_baselines(write_lines, tmp_path, recipe, expected):
    record = {
        "supports": ["ada tarn", "ulm ulm oss fog"],
        "candidates": ["tarn", "oss", "ulm"],
        "answer": "oss",
    }
    build_graphs(write_lines([{**record, "query": "home bo"}]), tmp_path / "s", recipe=recipe)
    asked = read_examples(write_lines([{**record, "query": q} for q in ("home ada", "grave ada")]))
    assert [p.answer for p in fit(tmp_path / "s", tmp_path / "run").predict(asked)] == expected


def test_guesses_follow_the_seed(party_store, tmp_path):
    dataset = GraphDataset(party_store)
    guesses = [
        fit(dataset, tmp_path / "run", recipe="random", seed=seed, overwrite=True).predict(dataset)
        for seed in (1, 1, 2)
    ]
    assert guesses[0] == guesses[1] != guesses[2]
