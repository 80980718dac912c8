import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.testing import assert_close

from graphqa import GraphQAError
from graphqa.text.encoders import HubEncoder
from graphqa.text.tokens import tokenize


@given(st.text(" \n.,'-éa(İ😀", max_size=30) | st.just("!" * 5000))
def test_tokens_know_their_places_and_lose_nothing(text):
    tokens = tokenize(text)
    assert [text[a:b] for a, b in zip(tokens.starts, tokens.ends, strict=True)] == tokens.words
    assert "".join(tokens.words) == "".join(text.split())


def test_a_word_is_the_mean_of_its_pieces_whatever_is_beside_it(tiny_models):
    encoder, text = HubEncoder(str(tiny_models / "bert")), "The  unbelievableness of Tärn"
    _, vectors, empty = encoder.encode([tokenize(t) for t in ("a longer text " * 9, text, "")])
    pieces = encoder.tokenizer(text, return_tensors="pt")
    states = encoder.model(**pieces).last_hidden_state[0]
    words = torch.tensor([-1 if word is None else word for word in pieces.word_ids()])
    assert_close(vectors, torch.stack([states[words == word].mean(0) for word in range(4)]))
    assert empty.shape == (0, 16)


def test_windows_give_each_word_of_a_long_text_its_own_vector(tiny_models, monkeypatch):
    encoder = HubEncoder(str(tiny_models / "bert"))

    def ids_as_states(windows):
        return ((i, torch.tensor(ids, dtype=torch.float)[:, None]) for i, ids in enumerate(windows))

    monkeypatch.setattr(encoder, "_hidden_states", ids_as_states)
    words = [["red", "cat", "sun", "map", "ten", "ice", "oak"][i * i % 7] for i in range(10_000)]
    [vectors] = encoder.encode([tokenize(" ".join(words))])
    assert vectors[:, 0].tolist() == encoder.tokenizer.convert_tokens_to_ids(words)


@pytest.mark.parametrize("model", ["bert", "t5"])
def test_a_name_is_the_mean_of_its_pieces_each_read_alone(tiny_models, model):
    encoder = HubEncoder(str(tiny_models / model))

    def alone(word):
        ids = encoder.tokenizer(word, return_tensors="pt")["input_ids"]
        return encoder.model(input_ids=ids).last_hidden_state[0].mean(0)

    encoder.name_vectors(["cream"])
    expected = [(alone("sun") + alone("cream")) / 2, alone("sun")]
    assert_close(encoder.name_vectors(["sun_cream", "sun"]), torch.stack(expected))
    assert encoder.name_vectors([]).shape == (0, 16)
    assert encoder.name_vectors([""]).isfinite().all()


def test_a_model_that_cannot_be_loaded_says_how_to_point_at_a_folder(tmp_path):
    with pytest.raises(GraphQAError, match="--set encoder=FOLDER"):
        HubEncoder(str(tmp_path))
