import json
import logging
import os
import re
from pathlib import Path

import pytest
from click.testing import CliRunner
from hypothesis import settings

import graphqa
from graphqa.datasets.generated import party_examples

settings.register_profile("quick", max_examples=40, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")

DATA = Path(os.environ.get("GRAPHQA_DATA", Path(__file__).parents[2] / "shared" / "data"))


@pytest.fixture(scope="session")
def data():
    """The folder of real data. Where it exists, a file missing from it fails the test."""
    if not DATA.is_dir():
        pytest.skip("no real data: set GRAPHQA_DATA")
    return DATA


@pytest.fixture(scope="session")
def cli():
    """Runs a command in this process. It must succeed, or else fail as `fails` says."""
    from graphqa.cli import main

    def run(*arguments, fails=None):
        result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
        assert (result.exit_code == 0) == (fails is None), result.output
        assert fails is None or re.search(fails, result.stderr), result.stderr
        return result

    return run


@pytest.fixture(scope="session", autouse=True)
def _private_cache(tmp_path_factory):
    os.environ["GRAPHQA_CACHE"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(autouse=True)
def _quiet_logger():
    """The command line sets up logging for its process; the next test must not inherit that."""
    yield
    logging.getLogger("graphqa").handlers.clear()
    logging.getLogger("graphqa").setLevel(logging.NOTSET)


@pytest.fixture(scope="session")
def write_lines(tmp_path_factory):
    def write(records):
        path = tmp_path_factory.mktemp("data") / "with a space.jsonl"
        path.write_text("".join(json.dumps(record) + "\n" for record in records))
        return path

    return write


@pytest.fixture(scope="session")
def party(write_lines):
    """24 generated examples with candidates."""
    return write_lines(party_examples(24, seed=0))


@pytest.fixture(scope="session")
def tiny_models(tmp_path_factory):
    """Folders `bert`, `other-bert` and `t5`: real architectures and tokenizers, random weights."""
    import torch
    import transformers

    folder = tmp_path_factory.mktemp("models")
    torch.manual_seed(0)
    bert = transformers.BertConfig(
        hidden_size=16, num_hidden_layers=1, num_attention_heads=2, intermediate_size=16
    )
    t5 = transformers.T5Config(
        d_model=16, d_kv=8, d_ff=16, num_layers=1, num_heads=2, decoder_start_token_id=0
    )
    for name, model, tokenizer in [
        ("bert", transformers.BertModel(bert), "sentence-transformers/all-MiniLM-L6-v2"),
        ("other-bert", transformers.BertModel(bert), "sentence-transformers/all-MiniLM-L6-v2"),
        ("t5", transformers.T5ForConditionalGeneration(t5), "google/flan-t5-small"),
    ]:
        model.save_pretrained(folder / name)
        transformers.AutoTokenizer.from_pretrained(tokenizer).save_pretrained(folder / name)
    return folder


@pytest.fixture(scope="session")
def party_store(party, tiny_models, tmp_path_factory):
    out = tmp_path_factory.mktemp("stores") / "party"
    graphqa.build_graphs(party, out, settings={"encoder": tiny_models / "bert", "epochs": 2})
    return out


@pytest.fixture(scope="session")
def tales(write_lines, tmp_path_factory):
    """A file of questions without candidates, and an index that links some of their words."""
    folder = tmp_path_factory.mktemp("tales")
    triples = ["RelatedTo lady mother", "HasA mother daughter", "IsA daughter child"]
    triples += ["AtLocation mother house", "UsedFor pump water", "IsA ice_cream food"]
    (folder / "triples.tsv").write_text("".join(t.replace(" ", "\t") + "\n" for t in triples))
    graphqa.index_conceptnet(folder / "triples.tsv", folder / "index")
    texts = [
        (
            "Who is the lady?",
            ["The mother, Ylva Brand, left the house.", "Ylva Brand has a daughter."],
            "Ylva Brand",
        ),
        ("Who built the pump?", ["Obi-Wan built it to lift water.", "Obi-Wan slept."], "Obi-Wan"),
        ("What food is there?", ["They ate ice cream in Tarn.", ""], "ice cream"),
        ("x", ["Nothing here is linked."], ""),
        ("Why?", [], "because"),
    ]
    records = [{"question": q, "documents": d, "answers": [a]} for q, d, a in texts]
    return write_lines(records), folder / "index"
