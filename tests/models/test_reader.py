import pytest
import torch
from torch.testing import assert_close
from torch_geometric.data import Batch

from graphqa import (
    Document,
    Example,
    GraphDataset,
    GraphQAError,
    Run,
    build_graphs,
    fit,
)
from graphqa.answering.evidence import EvidenceScorer
from graphqa.readers.base import Prompt
from graphqa.readers.prompts import fit_prompt
from graphqa.readers.seq2seq import Seq2SeqReader
from graphqa.readers.settings import LanguageModelSettings


@pytest.fixture(scope="module")
def lm(tiny_models):
    own = {"model": str(tiny_models / "t5"), "prompt": "{context} {question}", "max_tokens": 64}
    return Seq2SeqReader(LanguageModelSettings(**own))


def example(*texts, question="Who?", **fields):
    return Example(id="1", question=question, documents=[Document(text=t) for t in texts], **fields)


def test_shared_keys_and_values_rank_as_the_model_itself_does(lm):
    prompt = Prompt("Ada was born in Tarn. Where?", "", ())
    inputs = torch.tensor([lm.tokenizer(prompt.text)["input_ids"]])
    candidates = [f"the town of {'very ' * (i % 4)}Tarn {i}" for i in range(40)]
    labels = [torch.tensor([lm.tokenizer(name)["input_ids"]]) for name in candidates]
    plain = [-lm.model(inputs, labels=ids).loss * ids.numel() for ids in labels]
    assert_close(lm.rank(lm.encode([prompt])[0][0], candidates), torch.stack(plain))


def test_step_zero_is_the_pretrained_model(party, tales, tiny_models, tmp_path):
    settings = {
        "model": tiny_models / "t5",
        "graph": "both",
        "bag_weight": 0,
        "max_answer_tokens": 3,
    }
    build_graphs(
        [party, tales[0]], tmp_path / "s", recipe="reader", settings=settings, conceptnet=tales[1]
    )
    dataset = GraphDataset(tmp_path / "s")[20:]
    untrained = fit(dataset, tmp_path / "run", settings={"epochs": 0, "lora_rank": 2})
    assert untrained.model.enrichment is not None
    pretrained = Run.load("pretrained", settings | {"conceptnet": tales[1]})
    assert untrained.predict(dataset) == pretrained.predict(dataset)
    with pytest.raises(GraphQAError, match="Cannot load the model"):
        Run.load(tmp_path / "run", {"model": tiny_models / "bert"})


def test_a_long_context_is_shortened_but_never_the_question(lm):
    long = example(
        "Rain fell. " * 300 + "Ada found the lamp. " + "Snow fell. " * 300,
        question="Who found the lamp?",
    )
    cut, focused = fit_prompt(lm, long, [0]), fit_prompt(lm, long, [0], EvidenceScorer()(long))
    for fitted in (cut, focused):
        assert fitted.shortened
        assert lm.count_tokens(fitted.prompt.text) <= 64
        assert fitted.prompt.text.endswith("Who found the lamp?")
    assert "Ada" in focused.prompt.text
    assert "Ada" not in cut.prompt.text


@pytest.mark.parametrize(
    ("written", "expected"),
    [("Bjørn Dæhlie", "Bjørn Dæhlie"), ("Bjrn Dhlie", "Bjørn Dæhlie"), ("yes", "yes")],
)
def test_letters_that_the_vocabulary_lacks_are_restored(lm, written, expected):
    ids = lm.tokenizer(written, add_special_tokens=False)["input_ids"]
    assert lm.restore("It was Bjørn Dæhlie. Who?", ids) == expected


def test_a_part_of_a_batch_stays_on_its_device(party, tiny_models, tmp_path):
    """PyG makes `batch` and `ptr` on the CPU for any device but CUDA, such as MPS."""
    build_graphs(party, tmp_path / "s", recipe="reader", settings={"model": tiny_models / "t5"})
    graphs = GraphDataset(tmp_path / "s")
    model = fit(graphs, tmp_path / "run", settings={"epochs": 0, "holdout": 0}).model
    batch = Batch.from_data_list(graphs[:2])
    batch.ptr = batch.ptr.to("meta")
    part, _ = model.subset(batch, [graphs.example(0), graphs.example(1)], [1])
    assert part.batch.is_meta
    assert part.ptr.is_meta
