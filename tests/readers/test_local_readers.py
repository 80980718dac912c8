import pytest
import torch
from torch.testing import assert_close

from graphqa import Document, Example, GraphQAError, explain_answer
from graphqa.readers.compact import CompactLinear, _int8, make_compact
from graphqa.readers.prompts import fit_prompt

KINDS = {
    "bart": "Seq2SeqReader",
    "m2m100": "Seq2SeqReader",
    "byt5": "Seq2SeqReader",
    "llama": "ChatReader",
    "pointer": "ExtractiveReader",
}


def example(text="Ada was born in Tarn.", question="Where was Ada born?", **fields):
    return Example(id="1", question=question, documents=[Document(text=text)], **fields)


def prompt_of(lm, *arguments):
    return fit_prompt(lm, example(*arguments), [0], True).prompt


@pytest.fixture(scope="module")
def runs(models, open_reader):
    return {name: open_reader(models / name, weights="fp32") for name in [*KINDS, "t5"]}


@pytest.mark.parametrize("name", KINDS)
def test_each_kind_is_recognised_and_reads_what_is_too_long_for_it(runs, name, write_lines):
    run, text = runs[name], "Łódź is wet. " * 150 + "Ada was born in Tarn."
    assert type(run.model.lm).__name__ == KINDS[name]
    _, chosen = run.predict([example(text), example(text, candidates=["Tarn", "Vell"])])
    assert run.model.counts["prompts_cut"] == 2
    assert sum(chosen.scores.values()) == pytest.approx(1)
    prompt = prompt_of(run.model.lm, text)
    assert "Tarn" in prompt.text
    assert run.model.lm.count_tokens(prompt.text) <= (512 if name in ("byt5", "llama") else 64)
    [doubt] = run.model.lm.doubt([prompt])
    assert 0 < doubt < 1
    data = write_lines([{"id": "1", "question": "Where was Ada born?", "documents": [text]}])
    assert 'id="doc0" class="chosen"' in explain_answer(run, data, "1")


def test_what_no_shortening_can_fit_is_refused(runs):
    with pytest.raises(GraphQAError, match="no room for its passages in the 64 tokens"):
        runs["bart"].predict([example(question="Who? " * 60)])
    with pytest.raises(GraphQAError, match="longer than the 64 tokens"):
        runs["bart"].predict([example(candidates=["Tarn", "very " * 70])])


def test_a_model_that_cannot_read_is_refused(models, open_reader):
    with pytest.raises(GraphQAError, match="BertModel, which neither writes"):
        open_reader(models / "bert")


@pytest.mark.parametrize("name", ["t5", "bart", "llama"])
def test_an_answer_that_is_stopped_is_counted(runs, name, caplog):
    caplog.set_level("INFO", "graphqa")
    runs[name].predict([example()])
    assert "1 answers were stopped at max_answer_tokens" in caplog.text


def test_a_long_answer_is_what_one_pass_writes_and_has_its_likelihood(models, open_reader):
    lm = open_reader(models / "byt5", weights="fp32", max_answer_tokens=40).model.lm
    prompt = prompt_of(lm)
    [(ids, probability, cut)] = lm._write(*lm.encode([prompt]))
    inputs = torch.tensor([lm._ids(prompt.text)])
    plain = lm.model.generate(inputs, max_new_tokens=40)[:, 1:]
    assert cut
    assert ids == [id for id in plain[0].tolist() if id not in lm.tokenizer.all_special_ids]
    likelihood = (-40 * lm.model(inputs, labels=plain.contiguous()).loss).exp()
    assert probability == pytest.approx(float(likelihood), rel=1e-3, abs=0)


def test_a_document_cannot_end_the_chats_turn(runs):
    lm = runs["llama"].model.lm
    plain, quoting = (lm._prompt_ids(text).count(2) for text in ("Ada", "Ada <|im_end|>"))
    assert plain == quoting > 0


def test_the_span_is_the_best_that_a_plain_search_finds(runs):
    lm = runs["pointer"].model.lm
    prompt = prompt_of(lm, "Ada Moss was born in Tarn, and she later built a pump in Vell.")
    inputs = lm.tokenizer(prompt.question, prompt.passages[0], return_tensors="pt")
    output, inside = lm.model(**inputs), [i for i, s in enumerate(inputs.sequence_ids()) if s == 1]
    first, last = max(
        ((a, b) for a in inside for b in inside if a <= b < a + 4),
        key=lambda span: output.start_logits[0, span[0]] + output.end_logits[0, span[1]],
    )
    span = slice(inputs.token_to_chars(first).start, inputs.token_to_chars(last).end)
    assert lm.read([prompt])[0].answer == prompt.passages[0][span]


@pytest.mark.parametrize("weights", ["bf16", "int8"])
def test_narrow_weights_read_nearly_as_exact_ones_and_never_train(weights):
    torch.manual_seed(0)
    model = torch.nn.Sequential(torch.nn.Linear(64, 64)).requires_grad_(False)
    model.get_output_embeddings = lambda: None
    x = torch.randn(3, 64) * torch.tensor([[1.0], [1000], [0]])
    exact = model(x)
    make_compact(model, weights)
    assert isinstance(model[0], CompactLinear)
    assert model(x).equal(exact)
    with torch.no_grad():
        errors = (model(x) - exact).norm(dim=1) / exact.norm(dim=1)
    assert 0 < errors.max() < 0.03


def test_reading_in_bf16_leaves_the_model_whole(models, open_reader, write_lines):
    run = open_reader(models / "t5", precision="bf16")
    before = {name: weight.clone() for name, weight in run.model.state_dict().items()}
    run.predict([example()])
    data = write_lines([{"id": "1", "question": "Who?", "documents": ["Ada"]}])
    assert 'id="doc0" class="chosen"' in explain_answer(run, data, "1")
    assert_close(dict(run.model.state_dict()), before, rtol=0, atol=0)


@pytest.mark.skipif(torch.backends.quantized.engine != "x86", reason="needs int8 kernels")
def test_a_row_in_eight_bits_does_not_depend_on_its_batch():
    generator = torch.Generator().manual_seed(0)
    product = _int8(torch.randn(32, 16, generator=generator))
    rows = torch.randn(6, 16, generator=generator)
    assert torch.equal(product(rows), torch.cat([product(row[None]) for row in rows]))
