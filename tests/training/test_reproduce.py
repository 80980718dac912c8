import re

from click.testing import CliRunner

import graphqa
from benchmarks import reproduce


def test_a_trial_builds_only_its_examples_and_estimates_the_whole(
    party, tiny_models, tmp_path, monkeypatch
):
    own = {"encoder": tiny_models / "bert", "word_vectors": "none", "tags": False, "epochs": 1}
    options = [f"--set={key}={value}" for key, value in (own | {"channels": 4}).items()]

    def run(name, *more):
        monkeypatch.setattr(reproduce, "WORK", tmp_path / name)
        arguments = ["bag", str(party), str(party), "--seeds=1,2", *options, *more]
        result = CliRunner().invoke(reproduce.main, arguments, catch_exceptions=False)
        assert result.exit_code == 0, result.output
        return result.stdout

    printed = run("trial", "--limit=6")
    assert re.search(r"\| BAG \| 6 / 6 \| accuracy [\d.]+ ± [\d.]+ \|", printed)
    stores = [*tmp_path.glob("trial/reproduce/store-*")]
    assert [len(graphqa.GraphDataset(store)) for store in stores] == [6, 6]

    assert "| 24 / 24 |" in run("whole")
    taken = sum(file.stat().st_size for file in tmp_path.glob("whole/**/*") if file.is_file())
    estimate = float(re.search(r"about \d+:\d\d:\d\d here, and ([\d.]+) MB", printed)[1])
    assert 0.7 < estimate * 1e6 / taken < 1.4
