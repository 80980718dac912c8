import json
import shutil

import numpy as np
import pytest

from graphqa import GraphQAError
from graphqa.corpus.embedder import Embedder


@pytest.fixture
def encoder(tiny_models, tmp_path):
    def write(pooling, *more):
        folder = shutil.copytree(tiny_models / "bert", tmp_path / "encoder")
        kinds = {"": "Transformer", "1_Pooling": "Pooling", **{kind: kind for kind in more}}
        modules = [
            {
                "idx": at,
                "name": str(at),
                "path": path,
                "type": f"sentence_transformers.models.{kind}",
            }
            for at, (path, kind) in enumerate(kinds.items())
        ]
        (folder / "1_Pooling").mkdir()
        for name, content in {
            "modules.json": modules,
            "1_Pooling/config.json": {"word_embedding_dimension": 16, **pooling},
            "sentence_bert_config.json": {"max_seq_length": 9},
            "config_sentence_transformers.json": {"prompts": {"query": "ask: ", "document": "to "}},
        }.items():
            (folder / name).write_text(json.dumps(content))
        return str(folder)

    return write


@pytest.mark.parametrize(
    "pooling",
    [
        {"pooling_mode_cls_token": True, "pooling_mode_mean_tokens": False, "include_prompt": True},
        {"pooling_mode_mean_tokens": True},
        {"pooling_mode": "max"},
        {"pooling_mode": "lasttoken"},
    ],
)
def test_an_encoder_is_used_as_sentence_transformers_uses_it(encoder, pooling):
    from sentence_transformers import SentenceTransformer

    name, text = encoder(pooling), "The pump lifts water from the deepest wells of Tarn."
    ours, peer = Embedder(name), SentenceTransformer(name, device="cpu")
    for embed, encode in [
        (ours.embed_question, peer.encode_query),
        (ours.embed_passage, peer.encode_document),
    ]:
        assert np.allclose(embed(text).vector, encode(text, normalize_embeddings=True), atol=1e-5)
    assert [start for start in ours.embed_question(text).starts if start >= 0][:2] == [0, 4]
    assert ours.fingerprint != Embedder(name, pooling="mean").fingerprint


@pytest.mark.parametrize(
    ("pooling", "more"), [("mean", ["Dense"]), ("weightedmean", []), (["cls", "mean"], [])]
)
def test_what_cannot_be_followed_is_refused(encoder, pooling, more):
    name = encoder({"pooling_mode": pooling}, *more)
    with pytest.raises(GraphQAError, match="pooling=mean"):
        Embedder(name)
    assert Embedder(name, pooling="mean").channels == 16
