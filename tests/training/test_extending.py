"""What a user can add without a fork: parts, graphs, transforms and recipes."""

import json
import sys
from pathlib import Path
from typing import ClassVar

import pytest
import torch
from torch import nn
from torch.testing import assert_close
from torch_geometric.data import Data
from torch_geometric.nn import global_mean_pool

import graphqa
from graphqa import GraphDataset, GraphQAError, Prediction, Run, build_graphs, fit, registry

EXAMPLES = Path(__file__).parents[2] / "examples"
REGISTRIES = [value for value in vars(registry).values() if isinstance(value, registry.Registry)]


@pytest.fixture(autouse=True)
def forget():
    """Undoes what a test registered: when it is called, and when the test ends."""
    ours = [dict(kind.all()) for kind in REGISTRIES]

    def restore():
        for kind, parts in zip(REGISTRIES, ours, strict=True):
            kind._parts = dict(parts)

    yield restore
    restore()


class SignSettings(graphqa.Settings):
    epochs: int = 77
    """Has the name of a setting of the fit loop."""


class Sign(graphqa.Model):
    """Says whether a graph's features are mostly positive."""

    settings_type = SignSettings

    def __init__(self, settings, layout, statistics):
        super().__init__(settings, layout, statistics)
        self.norm, self.output = nn.BatchNorm1d(layout.channels["x"]), nn.LazyLinear(2)

    def logits(self, batch):
        return self.output(global_mean_pool(self.norm(batch.x), batch.batch))

    def forward(self, batch, examples):
        return nn.functional.cross_entropy(self.logits(batch), batch.y, reduction="none")

    def predict(self, batch, examples):
        assert (batch.y == -1).all() and "example" not in batch
        assert not any(example.answers for example in examples)
        names = [["no", "yes"][label] for label in self.logits(batch).argmax(1)]
        return [Prediction(e.id, name) for e, name in zip(examples, names, strict=True)]


SIGN = {"architecture": "sign", "training.epochs": 4, "learning_rate": 0.2, "batch_size": 8}


def own_graphs(with_examples):
    graphqa.register_model("sign")(Sign)
    generator, graphs = torch.Generator().manual_seed(0), []
    for number in range(20):
        label = number % 2
        x = 50 + 4 * label + torch.randn(5, 3, generator=generator)
        graphs.append(Data(x=x, y=torch.tensor([label])))
        if with_examples:
            answers = [["no", "yes"][label]]
            graphs[-1].example = graphqa.Example(id=f"g{number}", question="?", answers=answers)
    return graphs


@pytest.mark.parametrize("with_examples", [True, False])
def test_a_list_of_graphs_is_trained_on_and_the_run_keeps_its_buffers(tmp_path, with_examples):
    graphs = own_graphs(with_examples)
    settings = SIGN | {"training.epochs": 20, "patience": 0, "monitor": "loss", "holdout": 0.2}
    trained = fit(graphs, tmp_path / "run", settings=settings)
    loaded = Run.load(tmp_path / "run")
    assert loaded.model.norm.running_mean.min() > 40
    assert_close(loaded.model.state_dict(), trained.model.state_dict())
    assert [p.answer for p in loaded.predict(graphs)] == ["no", "yes"] * 10
    assert graphqa.info(tmp_path / "run")["valid_score"] == (100 if with_examples else None)


def test_a_model_that_gives_no_answers_is_picked_by_its_loss(tmp_path, monkeypatch):
    monkeypatch.setattr(Sign, "gives_answers", False)
    monkeypatch.setattr(Sign, "predict", None)
    fit(own_graphs(True), tmp_path / "run", settings=SIGN)
    manifest = json.loads((tmp_path / "run/run.json").read_text())
    losses = [epoch["valid_loss"] for epoch in manifest["history"]]
    assert manifest["best_epoch"] == losses.index(min(losses)) + 1


def test_two_parts_may_have_a_setting_of_one_name(tmp_path):
    graphs = own_graphs(False)
    with pytest.raises(GraphQAError, match=r"may be model.epochs or training.epochs"):
        fit(graphs, tmp_path / "run", settings={"architecture": "sign", "epochs": 1})
    settings = fit(graphs, tmp_path / "run", settings=SIGN).settings
    assert (settings["model.epochs"], settings["training.epochs"]) == (77, 4)


def test_a_name_that_is_taken_is_refused():
    with pytest.raises(GraphQAError, match=r"'bag' is graphqa.models.bag.Bag"):
        graphqa.register_model("bag")(Sign)


def test_a_stores_graphs_in_a_list_train_as_the_store_does(party_store, tmp_path):
    dataset = GraphDataset(party_store)
    from_list, from_store = fit(list(dataset), tmp_path / "a"), fit(dataset, tmp_path / "b")
    assert_close(from_list.model.state_dict(), from_store.model.state_dict())
    assert from_list.predict(list(dataset)) == from_store.predict(dataset)


def test_a_transform_reaches_fit_and_predict(party_store, tmp_path, caplog):
    def marking(shift):
        def mark(graph):
            graph.marked = graph.entity == (graph.y + shift) % graph.num_choices
            return graph

        return GraphDataset(party_store, transform=mark)

    settings = {"node_features": "marked", "epochs": 8, "hops": 0, "learning_rate": 0.05}
    run = fit(marking(0), tmp_path / "run", settings=settings)
    found = [graphqa.compare([run], marking(shift))["runs"][0]["score"] for shift in (0, 1)]
    assert found == [100, 0]
    with pytest.raises(GraphQAError, match="'marked'"):
        Run.load(tmp_path / "run").predict(GraphDataset(party_store))
    assert "trained with a transform" in caplog.text


def test_a_recipe_extends_a_file_beside_it(tmp_path):
    (tmp_path / "base.toml").write_text('extends = "bag"\nhops = 7\nepochs = 3')
    (tmp_path / "mine.toml").write_text('extends = "base.toml"\n[training]\nepochs = 5')
    found = graphqa.recipe_settings(tmp_path / "mine.toml")
    assert [found[key]["value"] for key in ("hops", "epochs", "channels")] == [7, 5, 64]
    (tmp_path / "base.toml").write_text('extends = "mine.toml"')
    with pytest.raises(GraphQAError, match="extends itself"):
        graphqa.recipe_settings(tmp_path / "mine.toml")


@pytest.mark.parametrize("name", ["custom_model", "custom_graph"])
def test_the_examples_are_short(name):
    assert len((EXAMPLES / f"{name}.py").read_text().splitlines()) < 60


def test_the_example_model_trains_and_a_run_says_that_it_needs_it(
    party, party_store, cli, forget, tmp_path, monkeypatch
):
    code, run, page = EXAMPLES / "custom_model.py", tmp_path / "run", tmp_path / "page.html"
    cli("fit", party_store, "--code", code, "--recipe", code.with_suffix(".toml"), "--out", run)
    losses = [epoch["loss"] for epoch in json.loads((run / "run.json").read_text())["history"]]
    assert losses[-1] < losses[0]
    forget()
    cli("explain", run, party, "--id", "party-0-0", "--out", page, "--code", code)
    loaded, example = Run.load(run), GraphDataset(party_store).example(0)
    traced = graphqa.explain_answer(loaded, party_store, example.id)
    monkeypatch.delattr(type(loaded.model), "trace")
    assert page.read_text() == traced != graphqa.explain_answer(loaded, party_store, example.id)

    forget()
    monkeypatch.syspath_prepend(EXAMPLES)
    modules = set(sys.modules)
    cli("evaluate", run, party, fails="no model 'mention-rgcn'.*--code")
    manifest = run / "run.json"
    manifest.write_text(manifest.read_text().replace("mention-rgcn", "custom_model"))
    cli("evaluate", run, party, fails="no model 'custom_model'.*--code")
    assert set(sys.modules) == modules
    assert json.loads(cli("info", run, "--json").stdout)["settings"]["layers"] == 3


def test_the_example_graph_reaches_the_model(party, cli, forget, tmp_path):
    code, store, run = EXAMPLES / "custom_graph.py", tmp_path / "store", tmp_path / "run"
    recipe = ["--recipe", code.with_suffix(".toml"), "--set", "encoder=none", "--set", "epochs=1"]
    cli("build-graphs", party, "--code", code, *recipe, "--out", store)
    forget()
    cli("fit", store, "--out", run, fails="no graph builder 'nearby-words'.*--code")
    cli("fit", store, "--out", run, "--code", code)
    loaded, graphs = Run.load(run), GraphDataset(store)
    predictions = loaded.predict(graphs)
    assert loaded.predict(graphqa.read_examples(party)) == predictions
    for name in ("question_words", "previous_word", "sentence"):
        changed = [graph.update({name: torch.zeros_like(graph[name])}) for graph in graphs]
        assert loaded.predict(changed) != predictions, name


def test_a_format_an_encoder_and_a_reader_register_as_ours_do(write_lines, tmp_path):
    @graphqa.register_format("riddles")
    class Riddle(graphqa.Format):
        telltale_fields: ClassVar = {"riddle"}
        metrics, main_metric = ("exact_match",), "exact_match"
        riddle: str
        solution: str

        def to_example(self, id):
            documents = [graphqa.Document(text="Then Ada Byron came.")]
            return graphqa.Example(
                id=id, question=self.riddle, documents=documents, answers=[self.solution]
            )

    class LengthSettings(graphqa.Settings):
        factor: float = 1

    @graphqa.register_encoder("lengths")
    class Lengths(graphqa.Encoder):
        settings_type, channels = LengthSettings, 1

        def encode(self, texts):
            lengths = (torch.tensor([*map(len, text.words)]).view(-1, 1) for text in texts)
            return [self.settings.factor * own for own in lengths]

    @graphqa.register_reader("first-word")
    class FirstWord(graphqa.Reader):
        def read(self, prompts):
            return [graphqa.Reading(prompt.passages[0].split()[0]) for prompt in prompts]

    data = write_lines([{"riddle": "Who came?", "solution": word} for word in ("Then", "Ada")])
    settings = {"encoder": "lengths", "factor": 2, "names": "capitals"}
    build_graphs(data, tmp_path / "store", settings=settings)
    assert GraphDataset(tmp_path / "store")[0].x.tolist() == [[8], [8]]  # Ada Byron, and its topic
    settings = {"reader": "first-word", "names": "capitals"}
    found = graphqa.evaluate("pretrained", data, settings=settings)
    assert (found["examples"], found["exact_match"]) == (2, 50)


def test_an_installed_package_registers_by_entry_point(tmp_path, monkeypatch, caplog):
    (tmp_path / "mentions_plugin.py").write_text((EXAMPLES / "custom_model.py").read_text())
    package = tmp_path / "mentions-1.dist-info"
    package.mkdir()
    (package / "METADATA").write_text("Name: mentions\nVersion: 1\n")
    (package / "entry_points.txt").write_text(
        "[graphqa.plugins]\nbroken = no_such_module\nmentions = mentions_plugin\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    registry._import_plugins.cache_clear()
    assert graphqa.recipe_settings(EXAMPLES / "custom_model.toml")["layers"]["value"] == 3
    assert "'broken' failed to load" in caplog.text
