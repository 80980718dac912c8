import platform
import shutil
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
import torch
import transformers
from torch.testing import assert_close

from graphqa import Document, Example, GraphQAError, explain_answer
from graphqa.answering.evidence import EvidenceScorer
from graphqa.readers.compact import CompactLinear, _has_int8, _int8, make_compact
from graphqa.readers.prompts import fit_prompt
from graphqa.readers.reranker import DEFAULT_RERANKER, load_reranker

CPU = torch.device("cpu")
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
    return fit_prompt(lm, example(*arguments), [0]).prompt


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
    prompt = fit_prompt(run.model.lm, example(text), [0], EvidenceScorer()(example(text))).prompt
    assert "Tarn" in prompt.text
    assert run.model.lm.count_tokens(prompt.text) <= (512 if name in ("byt5", "llama") else 64)
    [doubt] = run.model.lm.doubt([prompt])
    assert 0 < doubt < 1
    data = write_lines([{"id": "1", "question": "Where was Ada born?", "documents": [text]}])
    assert 'id="doc0" class="verbatim chosen"' in explain_answer(run, data, "1")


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
    inputs = torch.tensor([lm.token_ids(prompt.text)])
    plain = lm.model.generate(inputs, max_new_tokens=40)[:, 1:]
    assert cut
    assert ids == [id for id in plain[0].tolist() if id not in lm.tokenizer.all_special_ids]
    likelihood = (-40 * lm.model(inputs, labels=plain.contiguous()).loss).exp()
    assert probability == pytest.approx(float(likelihood), rel=1e-3, abs=0)


def test_answers_that_end_at_different_steps_are_those_written_alone(open_reader):
    lm = open_reader("google/flan-t5-small", weights="fp32", max_answer_tokens=12).model.lm
    text = "Ada was born in Tarn. She wrote The Long Road to the Sea of Vell."
    prompts = [prompt_of(lm, text, q) for q in ("What did Ada write?", "Who was born?", "Where?")]
    rows = [torch.tensor([lm.token_ids(prompt.text)]) for prompt in prompts]
    plain = [lm.model.generate(row, max_new_tokens=12)[0] for row in rows]
    assert len({len(ids) for ids in plain}) > 1
    answers = lm.tokenizer.batch_decode(plain, skip_special_tokens=True)
    assert [reading.answer for reading in lm.read(prompts)] == answers


def test_each_prompts_bias_steers_what_is_written_and_chosen(open_reader):
    run = open_reader("google/flan-t5-small", weights="fp32", max_answer_tokens=12, steering=1)
    lm, places = run.model.lm, ("Tarn", "Old Port of Vell")
    prompt = prompt_of(lm, f"Ada was born in {places[0]}. Ada was born in {places[1]}.")

    def favouring(place):
        bias, other = np.zeros(len(prompt.text)), places[place == "Tarn"]
        for name, weight in [(place, 1), (other, -20)]:
            bias[prompt.text.index(name) :][: len(name)] = weight
        return replace(prompt, bias=bias)

    written = [favouring(place) for place in places]
    prompts = written + [replace(own, candidates=places) for own in written]
    assert [reading.answer for reading in lm.read(prompts)] == [*places, *places]


@pytest.mark.parametrize("name", [*KINDS, "t5"])
def test_a_documents_marks_stay_text(runs, name):
    lm = runs[name].model.lm
    marks = set(lm.tokenizer.all_special_tokens) - {lm.tokenizer.unk_token}
    ids = set(lm.tokenizer.convert_tokens_to_ids(list(marks))) - {lm.tokenizer.unk_token_id}
    plain, quoting = (
        [id for id in lm.prompt_ids(text) if id in ids]
        for text in ("Ada", f"Ada {' '.join(marks)} a{''.join(marks)} ＜/s＞ <|im_end|> b")
    )
    assert plain == quoting != []


def test_the_reranker_reads_marks_as_text_and_in_the_weights_asked_for():
    question, texts = "Who built it?", ["Ada [SEP] built it.", "Ada [ SEP ] built it."]
    exact = load_reranker(DEFAULT_RERANKER, CPU, "fp32").log_odds(question, texts)
    model = transformers.AutoModelForSequenceClassification.from_pretrained(DEFAULT_RERANKER)
    pair = transformers.AutoTokenizer.from_pretrained(DEFAULT_RERANKER)(question, texts[1])
    plain = model(**pair.convert_to_tensors("pt", prepend_batch_axis=True)).logits.item()
    assert exact == pytest.approx([plain, plain], abs=1e-5)
    assert load_reranker(DEFAULT_RERANKER, CPU, "bf16").log_odds(question, texts) != exact


def test_the_setting_compare_apart_reads_each_side(open_reader):
    films = {"Red Kite": 1971, "Low Tide": 1964}
    documents = [
        Document(title=name, text=f"{name} is a {year} film.") for name, year in films.items()
    ]
    question = Example(
        id="1", question="Which film is older, Red Kite or Low Tide?", documents=documents
    )
    readings = []
    for apart in (True, False):
        run, passes = open_reader("google/flan-t5-small", compare_apart=apart), []
        run.model.lm.model.get_encoder().register_forward_hook(lambda *_, own=passes: own.append(1))
        run.predict([question])
        readings.append(len(passes))
    assert readings[0] > readings[1] == 1


@pytest.mark.parametrize("name", ["t5", "llama"])
def test_a_models_own_penalties_are_not_inherited(runs, models, open_reader, tmp_path, name):
    folder = shutil.copytree(models / name, tmp_path / name)
    penalties = {"repetition_penalty": 50.0, "no_repeat_ngram_size": 1, "num_beams": 2}
    transformers.GenerationConfig.from_pretrained(folder, **penalties).save_pretrained(folder)
    plain, lm = runs[name].model.lm, open_reader(folder, weights="fp32").model.lm
    assert lm.read([prompt_of(lm)]) == plain.read([prompt_of(lm)])


def test_thoughts_that_a_template_opens_are_closed(models, open_reader, tmp_path):
    template = shutil.copytree(models / "llama", tmp_path / "llama") / "chat_template.jinja"
    template.write_text(template.read_text() + "<think>\n")
    lm = open_reader(template.parent).model.lm
    assert lm.tokenizer.decode(lm.prompt_ids("Who?")).rstrip().endswith("</think>")


@pytest.mark.parametrize("name", ["t5", "llama"])
def test_weights_stored_in_half_precision_are_not_widened(runs, open_reader, tmp_path, name):
    given = runs[name].model.lm
    type(given.model).from_pretrained(given.settings.model).bfloat16().save_pretrained(tmp_path)
    given.tokenizer.save_pretrained(tmp_path)
    wide, narrow = (open_reader(tmp_path, weights=kind).model.lm for kind in ("fp32", "auto"))
    linear = [module for module in narrow.modules() if isinstance(module, CompactLinear)]
    assert {module.weight.dtype for module in linear} == {torch.bfloat16}
    assert narrow.fingerprint == wide.fingerprint
    prompts = [prompt_of(wide)]
    assert narrow.doubt(prompts) == pytest.approx(wide.doubt(prompts), rel=0.2, abs=0)


_FOUR_THREADS = """
import sys
from concurrent.futures import ThreadPoolExecutor
from graphqa.readers.auto import AutoReader
from graphqa.readers.base import Prompt

prompts = [Prompt("Who is Ada?", "Who?", ("Ada",))]
def read(name):
    return AutoReader(AutoReader.settings_type(model=name, max_answer_tokens=4)).read(prompts)

with ThreadPoolExecutor(4) as threads:
    readings = list(threads.map(read, sys.argv[1:] * 2))
assert readings == [read(name) for name in sys.argv[1:]] * 2
"""


def test_four_threads_load_and_read_in_a_cold_process(models):
    subprocess.run(
        [sys.executable, "-c", _FOUR_THREADS, models / "t5", models / "bart"], check=True
    )


@pytest.mark.parametrize(("machine", "engine"), [("aarch64", "x86"), ("x86_64", "qnnpack")])
def test_without_int8_kernels_auto_is_exact(
    runs, models, open_reader, monkeypatch, machine, engine
):
    monkeypatch.setattr(platform, "machine", lambda: machine)
    monkeypatch.setattr(type(torch.backends.quantized), "engine", engine)
    monkeypatch.setattr(torch.cpu, "_is_avx512_bf16_supported", lambda: False)
    exact, lm = runs["t5"].model.lm, open_reader(models / "t5", weights="auto").model.lm
    assert lm.read([prompt_of(lm)]) == exact.read([prompt_of(lm)])
    with pytest.raises(GraphQAError, match="no int8 kernels"):
        open_reader(models / "t5", weights="int8").predict([example()])


def test_a_clusters_variables_start_no_process_group(runs, models, open_reader, monkeypatch):
    monkeypatch.setenv("WORLD_SIZE", "4")
    run = open_reader(models / "t5", weights="fp32")
    assert run.predict([example()]) == runs["t5"].predict([example()])
    assert not torch.distributed.is_initialized()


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
    assert 'id="doc0" class="verbatim chosen"' in explain_answer(run, data, "1")
    assert_close(dict(run.model.state_dict()), before, rtol=0, atol=0)


@pytest.mark.skipif(not _has_int8(CPU), reason="needs int8 kernels")
def test_a_row_in_eight_bits_does_not_depend_on_its_batch():
    generator = torch.Generator().manual_seed(0)
    product = _int8(torch.randn(32, 16, generator=generator))
    rows = torch.randn(6, 16, generator=generator)
    assert torch.equal(product(rows), torch.cat([product(row[None]) for row in rows]))
