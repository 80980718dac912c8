import json
import shutil
import threading
import tomllib
from hashlib import sha1
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import numpy as np
import pytest
from huggingface_hub import constants
from scipy.stats import binomtest

import graphqa
from benchmarks import common
from graphqa import GraphDataset, GraphQAError, Run, compare, fit, fit_seeds
from graphqa.metrics import score
from graphqa.metrics.significance import interval, paired_test

RELEASED = Path(__file__).parents[1] / "released/v1"
QUICK = {"epochs": 1, "hops": 1}


def manifest(run):
    return json.loads((run / "run.json").read_text())


@pytest.fixture(scope="module")
def seeds(party_store, tmp_path_factory, cli):
    out = tmp_path_factory.mktemp("runs") / "bag"
    cli("fit", party_store, "--out", out, "--seeds", "10,2", "--set", "epochs=1", "--set", "hops=1")
    return out


def test_each_seed_is_the_run_that_fit_gives_and_holds_out_the_same(seeds, party_store, tmp_path):
    fit(party_store, tmp_path / "alone", seed=2, settings=QUICK)
    fit(party_store, tmp_path / "asked", seed=2, settings=QUICK | {"holdout_seed": 1})
    runs = [tmp_path / "alone", seeds / "seed-2", seeds / "seed-10", tmp_path / "asked"]
    alone, two, ten, _ = ((run / "model.safetensors").read_bytes()[1000:] for run in runs)
    assert alone == two != ten
    alone, two, ten, asked = (manifest(run)["data_fingerprint"] for run in runs)
    assert alone == two == ten != asked


def test_a_row_is_the_mean_of_its_seeds(seeds, party, party_store, cli):
    runs = [seeds / "seed-2", seeds / "seed-10"]
    alone = [graphqa.evaluate(run, party_store)["accuracy"] for run in runs]
    found = json.loads(cli("compare", runs[0], seeds, runs[0], "--on", party, "--json").stdout)
    first, both, again = found["runs"]
    assert (found["metric"], found["examples"], both["name"]) == ("accuracy", 24, str(seeds))
    assert both["scores"] == pytest.approx(alone)
    assert [both["score"], both["metrics"]["accuracy"]] == pytest.approx([np.mean(alone)] * 2)
    assert both["difference"] == pytest.approx(np.mean(alone) - alone[0])
    assert both["interval"][0] < both["score"] < both["interval"][1]
    assert "p_value" not in first
    assert (again["difference_interval"], again["p_value"]) == ([0, 0], 1)
    header, _, row, size = cli("compare", runs[0], seeds, "--on", party_store).stdout.splitlines()
    assert header.split()[:3] == ["run", "seeds", "accuracy"]
    assert row.split()[:3] == [str(seeds), "2", f"{both['score']:.1f}"]
    assert size == "On 24 examples."


def test_loaded_runs_are_compared_on_a_slice(seeds, party_store):
    found = compare([Run.load(seeds / "seed-2")], GraphDataset(party_store)[:5])
    assert (found["examples"], found["runs"][0]["name"]) == (5, "bag")


def test_any_score_of_single_examples_can_be_compared(tales, tmp_path):
    graphqa.build_graphs(tales[0], tmp_path / "s", recipe="mhpgm", settings={"encoder": "none"})
    graphs = GraphDataset(tmp_path / "s")[:3]
    run = fit(graphs, tmp_path / "run", settings={"epochs": 1, "holdout": 0, "beams": 1})
    answers = [prediction.answer for prediction in run.predict(graphs)]
    golds = [{"answers": (f"{answer} too",)} for answer in answers]
    examples = [graphs.example(i).model_copy(update=gold) for i, gold in enumerate(golds)]
    expected = score(answers, examples, meteor=False)
    assert expected["exact_match"] < expected["f1"]
    for metric in (None, "exact_match"):
        found = compare([run], examples, metric=metric)
        assert found["metric"] == (metric or "f1")
        assert found["runs"][0]["score"] == pytest.approx(expected[found["metric"]])
    with pytest.raises(GraphQAError, match="from exact_match, f1, rouge_l"):
        compare([run], examples, metric="bleu_4")


@pytest.mark.parametrize(("won", "lost"), [(3, 0), (14, 5), (8, 8)])
def test_for_single_runs_the_test_is_mcnemars(won, lost):
    ours = np.array([[100.0] * won + [0] * lost + [0, 100] * 20])
    theirs = np.array([[0.0] * won + [100] * lost + [0, 100] * 20])
    exact = binomtest(won, won + lost).pvalue
    assert paired_test(ours, theirs)[1] == pytest.approx(exact, abs=0.015)


def test_an_interval_is_the_binomial_one_and_widens_when_seeds_disagree():
    half = np.array([[0.0, 100] * 200])
    assert interval(half) == pytest.approx((50 - 4.9, 50 + 4.9), abs=0.4)
    steady, erratic = np.repeat(half + 5, 3, axis=0), half + np.array([[-15], [5], [25]])
    assert paired_test(steady, half) == ((5, 5), pytest.approx(0, abs=1e-3))
    (low, high), p_value = paired_test(erratic, half)
    assert low < 0 < high and p_value > 0.3


def test_mistakes_are_refused_before_any_work(seeds, party_store, tmp_path, cli):
    new = ["fit", party_store, "--out", tmp_path / "new"]
    cli(*new, "--seeds", "1,1", fails="each once")
    cli(*new, "--seeds", "1,x", fails="'x' is not a valid")
    cli(*new, "--seeds", "1", "--seed", "1", fails="either --seed or --seeds")
    cli("fit", party_store, "--out", seeds, "--seeds", "1,2", fails="seed-2 exists")
    cli("fit", party_store, "--out", seeds / "seed-2", "--seeds", "1", fails="no folder of seeds")
    assert sorted(run.name for run in seeds.glob("seed-*")) == ["seed-10", "seed-2"]
    cli("compare", seeds, tmp_path, "--on", party_store, fails="is no run")
    cli("evaluate", seeds, party_store, fails="folder of seeds.*seed-10")
    mixed = shutil.copytree(seeds, tmp_path / "mixed")
    fit_seeds(party_store, mixed, [3], recipe="random")
    cli("compare", mixed, "--on", party_store, fails="differ in their recipe")


def test_an_old_run_keeps_the_examples_that_its_seed_held_out(tmp_path):
    run = shutil.copytree(RELEASED / "bag-run", tmp_path / "run")
    (run / "run.json").write_text(json.dumps(manifest(run) | {"seed": 7}))
    assert Run.load(run).settings["holdout_seed"] == 7


def test_the_card_holds_the_recipe_and_the_scores(seeds, tmp_path):
    run = seeds / "seed-2"
    card = (run / "README.md").read_text()
    [epoch] = manifest(run)["history"]
    assert "validation accuracy" in card
    assert f"| {epoch['valid_loss']:.2f} | {epoch['valid_score']:.2f} |" in card
    recipe = tmp_path / "mine.toml"
    recipe.write_text(card.split("```")[1].removeprefix("toml"))
    assert tomllib.loads(recipe.read_text())["model"]["hops"] == 1
    values = {key: own["value"] for key, own in graphqa.recipe_settings(recipe).items()}
    settings = Run.load(run).settings | {"encoder": "/.../bert"}  # a card shows no local path
    assert values == {key: settings[key] for key in values}


def test_a_card_is_renewed_until_someone_edits_it(seeds, party_store, tmp_path):
    run = shutil.copytree(seeds / "seed-2", tmp_path / "run")
    card = run / "README.md"
    fit(party_store, run, resume=True, settings={"epochs": 2})
    assert "\n| 2 |" in card.read_text()
    fit(party_store, run, recipe="random", overwrite=True)
    mine = card.read_text().replace('architecture = "random"', "Mine.")
    assert "Mine." in mine
    card.write_text(mine)
    fit(party_store, run, settings=QUICK, overwrite=True)
    fit(party_store, run, resume=True)
    assert card.read_text() == mine


def test_a_benchmarks_cache_follows_its_inputs_and_its_recipe(party, tmp_path, monkeypatch):
    monkeypatch.setattr(common, "WORK", tmp_path / "work")
    data, recipe = Path(shutil.copy(party, tmp_path)), tmp_path / "mine.toml"
    recipe.write_text('extends = "majority"')

    def cached():
        store = common.built("party", data, recipe=recipe)
        return store, common.fitted("party", store)

    first = cached()
    data.write_text(party.read_text().partition("\n")[2])
    second = cached()
    assert [graphqa.info(run)["train_examples"] for _, run in (first, second)] == [24, 23]
    recipe.write_text('extends = "tfidf"')
    third = cached()
    assert graphqa.info(third[1])["settings"]["architecture"] == "tfidf"
    monkeypatch.setattr(graphqa, "build_graphs", None)
    monkeypatch.setattr(graphqa, "fit", None)
    assert cached() == third


@pytest.fixture
def hub(seeds, tmp_path, monkeypatch):
    """A hub on loopback with the repository `ada/bag`. It lists the paths that it is asked for."""
    asked, commits = [], {"main": "a" * 40, "v1": "b" * 40}
    runs = {"a" * 40: seeds / "seed-2", "b" * 40: seeds / "seed-10"}

    class Handler(BaseHTTPRequestHandler):
        def do_HEAD(self):
            asked.append(self.path)
            revision, _, name = self.path.removeprefix("/ada/bag/resolve/").partition("/")
            commit = commits.get(revision, revision)
            content = (runs[commit] / name).read_bytes() if commit in runs else b""
            self.send_response(200 if content else 404)
            self.send_header(
                *("X-Repo-Commit", commit) if content else ("X-Error-Code", "RepoNotFound")
            )
            self.send_header("ETag", sha1(content).hexdigest())
            self.send_header("Content-Length", str(len(content)))
            self.end_headers()
            return content

        def do_GET(self):
            self.wfile.write(self.do_HEAD())

        def log_message(self, *arguments):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        url = f"http://127.0.0.1:{server.server_port}"
        template = constants.HUGGINGFACE_CO_URL_TEMPLATE.replace(constants.ENDPOINT, url)
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
        monkeypatch.setattr(constants, "ENDPOINT", url)
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "cache"))
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", True)
        monkeypatch.chdir(tmp_path)
        yield asked
        server.shutdown()


def test_a_run_loads_from_the_hub_as_from_its_folder(hub, seeds, party_store, cli):
    graphs = GraphDataset(party_store)
    for name, folder in [("ada/bag", "seed-2"), ("ada/bag@v1", "seed-10")]:
        assert Run.load(name).predict(graphs) == Run.load(seeds / folder).predict(graphs)
    assert json.loads(cli("info", "ada/bag@v1", "--json").stdout)["seed"] == 10
    assert compare(["ada/bag"], graphs)["runs"][0]["name"] == "ada/bag"
    assert not any("checkpoint" in path for path in hub)
    cli("evaluate", "ada/bog", party_store, fails="ada/bog is no run.*404")


def test_a_mistyped_path_is_not_sent_to_the_hub(hub):
    Path("ada").mkdir()
    for name in ("ada/bag", "bag", "./eve/bag", Path("eve/bag")):
        with pytest.raises(GraphQAError, match="it does not exist"):
            Run.load(name)
    assert hub == []
