import shutil

import pytest
from safetensors.torch import load_file, save_file

from graphqa import GraphQAError
from graphqa.text.pretrained import load_pretrained


@pytest.fixture
def bert(tiny_models, tmp_path):
    return shutil.copytree(tiny_models / "bert", tmp_path / "bert")


def without(folder, part):
    weights = load_file(folder / "model.safetensors")
    kept = {name: weight.clone() for name, weight in weights.items() if part not in name}
    save_file(kept, folder / "model.safetensors", {"format": "pt"})


def test_weights_that_are_a_pickle_are_refused(bert):
    (bert / "model.safetensors").rename(bert / "pytorch_model.bin")
    with pytest.raises(GraphQAError, match="no safetensors weights"):
        load_pretrained(str(bert), "AutoModel", "encoder")


def test_weights_that_would_be_random_are_refused_unless_they_are_never_used(bert):
    without(bert, "pooler")
    load_pretrained(str(bert), "AutoModel", "encoder")
    without(bert, "intermediate")
    with pytest.raises(GraphQAError, match=r"lacks 2 weights.*intermediate"):
        load_pretrained(str(bert), "AutoModel", "encoder")


def test_no_kernel_is_fetched_from_the_hub(bert, monkeypatch):
    asked = []
    monkeypatch.setattr(
        "transformers.PreTrainedModel.set_use_kernels", lambda _, use, *__, **___: asked.append(use)
    )
    load_pretrained(str(bert), "AutoModel", "encoder")[1].train()
    assert asked
    assert not any(asked)


def test_weights_that_are_cut_short_are_named(bert):
    weights = bert / "model.safetensors"
    weights.write_bytes(weights.read_bytes()[:-100])
    with pytest.raises(GraphQAError, match="Cannot load the model"):
        load_pretrained(str(bert), "AutoModel", "encoder")
