import shutil

import pytest
from huggingface_hub.utils import DEFAULT_IGNORE_PATTERNS, filter_repo_objects

import graphqa
from graphqa import GraphQAError, Run


@pytest.mark.parametrize(
    ("recipe", "setting", "model"), [("bag", "encoder", "bert"), ("reader", "model", "t5")]
)
def test_an_uploaded_run_holds_no_local_path(party, tiny_models, tmp_path, recipe, setting, model):
    place, run, shared = {setting: tiny_models / model}, tmp_path / "run", tmp_path / "shared"
    own = {"epochs": 1, "holdout": 0} | place
    if recipe == "reader":
        own |= {"graph": "none", "selection": "given", "instruction": "/no_think Say yes/no."}
    graphqa.build_graphs(party, tmp_path / "store", recipe=recipe, settings=own)
    examples = [*graphqa.read_examples(party)][:2]
    expected = graphqa.fit(tmp_path / "store", tmp_path / "first").predict(examples)
    assert Run.load((tmp_path / "first").rename(run)).predict(examples) == expected

    files = [file.relative_to(run).as_posix() for file in run.rglob("*") if file.is_file()]
    for name in filter_repo_objects(files, ignore_patterns=DEFAULT_IGNORE_PATTERNS):
        assert tmp_path.parent.name.encode() not in (run / name).read_bytes()
        (shared / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(run / name, shared / name)
    assert f'{setting} = "/.../{model}"' in (shared / "README.md").read_text()
    with pytest.raises(GraphQAError, match=f"--set {setting}="):
        Run.load(shared).predict(examples)
    loaded = Run.load(shared, place)
    assert loaded.predict(examples) == expected
    assert loaded.settings.get("instruction") == own.get("instruction")
