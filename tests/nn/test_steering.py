from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
import transformers

from graphqa.nn import PointerGenerator
from graphqa.nn.steering import prior_bias, steered

T5 = {"d_model": 16, "d_kv": 8, "d_ff": 16, "num_layers": 2, "num_heads": 2}
BART = {"d_model": 16, "max_position_embeddings": 32, "init_std": 0.5} | {
    f"{side}_{name}": size
    for side in ("encoder", "decoder")
    for name, size in {"layers": 2, "attention_heads": 2, "ffn_dim": 16}.items()
}
SIZES = dict.fromkeys(["t5", "mt5", "umt5", "longt5", "switch_transformers"], T5)
SIZES |= dict.fromkeys(["bart", "mbart", "marian", "pegasus", "m2m_100", "blenderbot", "mvp"], BART)
IDS = torch.tensor([[5, 6, 7, 8, 9, 2], [9, 8, 7, 2, 1, 1]])
MASK = (IDS != 1).long()
WRITTEN = torch.tensor([[0, 4, 5], [0, 6, 7]])


def tiny(kind, attention=None):
    torch.manual_seed(0)
    marks = {"pad_token_id": 1, "eos_token_id": 2, "decoder_start_token_id": 0}
    config = transformers.AutoConfig.for_model(kind, vocab_size=32, **marks, **SIZES[kind])
    return transformers.AutoModelForSeq2SeqLM.from_config(
        config, attn_implementation=attention
    ).eval()


def logits(model, states, mask=None):
    encoded = model.get_encoder()(IDS)
    encoded.last_hidden_state = states
    return model(encoder_outputs=encoded, attention_mask=mask, decoder_input_ids=WRITTEN).logits


@pytest.mark.parametrize("attention", [None, "eager"])
@pytest.mark.parametrize("kind", SIZES)
def test_a_bias_of_log_two_counts_a_token_twice(kind, attention):
    model, states = tiny(kind, attention), torch.randn(2, 6, 16)
    bias = torch.tensor([[2.0, 1, 1, 1, 1, 1], [1, 1, 2, 1, 1, 1]]).log()
    doubled = torch.cat([states, states[[0, 1], [0, 2]][:, None]], dim=1)
    for mask in (MASK, torch.ones_like(MASK)):
        plain = logits(model, states, mask)
        with steered(model, bias):
            found = logits(model, states, mask)
        expected = logits(model, doubled, torch.cat([mask, mask[:, :1]], dim=1))
        torch.testing.assert_close(found, expected, atol=1e-4, rtol=1e-4)
        assert not torch.allclose(found, plain, atol=1e-3)
        assert torch.equal(logits(model, states, mask), plain)


@pytest.mark.parametrize("kind", ["t5", "bart"])
def test_beams_of_a_batch_are_steered_as_they_are_alone(kind):
    model, bias = tiny(kind), 4 * torch.randn(2, 6)

    def scores(rows, bias):
        options = {"num_beams": 3, "max_new_tokens": 4, "return_dict_in_generate": True}
        with steered(model, bias):
            found = model.generate(
                IDS[rows], attention_mask=MASK[rows], output_scores=True, **options
            )
        return found.sequences_scores

    together = scores([0, 1], bias)
    torch.testing.assert_close(together, torch.cat([scores([i], bias[[i]]) for i in (0, 1)]))
    assert not torch.allclose(together, scores([0, 1], None))


def test_the_pointer_generator_multiplies_its_attention_by_the_prior():
    decoder, word = PointerGenerator(8, 4, 8, 10), torch.randn(2, 3, 4)
    state, prior = decoder.start(torch.randn(2, 6, 8), IDS, MASK.bool()), torch.rand(2, 6) + 0.1
    expected = decoder.step(state, word).attention * prior[:, None]
    with steered(decoder, prior_bias(prior, MASK.bool())):
        found = decoder.step(state, word).attention
    torch.testing.assert_close(found, expected / expected.sum(-1, keepdim=True))


def test_gradients_reach_the_bias_and_other_threads_are_left_alone():
    model, states, bias = tiny("t5"), torch.randn(2, 6, 16), torch.randn(2, 6, requires_grad=True)
    plain = logits(model, states, MASK)
    with steered(model, bias), ThreadPoolExecutor(1) as thread:
        logits(model, states, MASK).square().sum().backward()
        assert torch.equal(thread.submit(logits, model, states, MASK).result(), plain)
    assert torch.equal(bias.grad != 0, MASK.bool())


def test_a_flat_or_empty_prior_gives_no_bias_and_a_sharp_one_is_clipped():
    prior = torch.tensor([[0.2, 0.2, 9], [0, 0, 0], [1, 0, 0]])
    bias = prior_bias(prior, torch.tensor([[True, True, False]] * 3), limit=3)
    expected = torch.tensor([[0, 0, 0], [0, 0, 0], [0.6931, -3, 0]])
    torch.testing.assert_close(bias[[0, 2]], expected[[0, 2]], atol=1e-3, rtol=0)
    assert bias[1].abs().max() < 1e-3


def test_what_cannot_be_steered_is_refused():
    with pytest.raises(ValueError, match="no cross-attention"):
        steered(torch.nn.Linear(2, 2), torch.zeros(1, 2)).__enter__()
    model = tiny("bart")
    with pytest.raises(ValueError, match=r"\[2, 5\]"), steered(model, torch.zeros(2, 5)):
        logits(model, torch.randn(2, 6, 16))
