import shutil
from itertools import islice
from pathlib import Path

import numpy as np
import pytest
import torch
from huggingface_hub import hf_hub_download
from hypothesis import given
from hypothesis import strategies as st
from torch_geometric.data import Batch

import graphqa
from graphqa import Document, Example, GraphDataset, GraphQAError, Run, read_examples
from graphqa.answering.evidence import EvidenceScorer
from graphqa.corpus.embedder import DEFAULT_ENCODER
from graphqa.graphs.evidence_nodes import MENTION, PASSAGE
from graphqa.readers.prompts import fit_prompt
from graphqa.readers.seq2seq import Seq2SeqReader
from tests.readers.test_server_reader import serving

FILM = Document(title="Salt Road (film)", text="Salt Road is a 1961 film directed by Odo Fell.")
DIRECTOR = Document(title="Odo Fell", text="Odo Jan Fell was a director. He was born in Tarn.")
OTHER = Document(title="Mira Holt", text="Mira Holt was a director. She was born in Vell.")
BIRTH = Example(
    id="1", question="Where was the director of Salt Road born?", documents=(FILM, OTHER, DIRECTOR)
)

_PIECES = st.sampled_from([*"aB İ日1.,|-\n(?", "\n\nAl Wu is ", "\n\nJo Li is "])
_TEXTS = st.lists(_PIECES, max_size=30).map("".join)


@pytest.fixture(scope="module")
def weigh():
    return EvidenceScorer()


def likeliest(scores):
    doc, start, end, _ = max(scores.prior, key=lambda word: word.weight)
    return scores.example.documents[doc].content[start:end]


def asking(question, *texts):
    return Example(id="1", question=question, documents=[Document(text=text) for text in texts])


@pytest.mark.parametrize("order", [(0, 1, 2), (0, 2, 1), (2, 1, 0)])
@pytest.mark.parametrize(("director", "town"), [("Odo Fell", "Tarn"), ("Mira Holt", "Vell")])
def test_the_prior_follows_the_chain(weigh, order, director, town):
    film = FILM.model_copy(update={"text": FILM.text.replace("Odo Fell", director)})
    scores = weigh(BIRTH.with_documents([film, OTHER, DIRECTOR]), order)
    assert likeliest(scores) == town
    assert scores.probability_of(town) > 0.5
    assert {(0, 0), (1 + (town == "Tarn"), 1)} <= set(scores.cite(town))
    assert sum(word.weight for word in scores.prior) + scores.absent == pytest.approx(1)


@pytest.mark.parametrize("people", [(OTHER, DIRECTOR), (DIRECTOR, OTHER)])
def test_paragraphs_on_two_people_are_two_passages(weigh, people):
    texts = [FILM.content, *(person.text for person in people)]
    packed = weigh(asking(BIRTH.question, texts[0], "\n\n".join(texts[1:])))
    assert likeliest(packed) == "Tarn"
    assert (packed.graph.kind == PASSAGE).sum() == 3
    assert list(packed.support) == [(0, 0), (1, 0), (1, 1), (1, 2), (1, 3)]


def test_capitals_and_a_question_mark_change_nothing(weigh):
    typed = BIRTH.model_copy(update={"question": "where was the director of salt road born"})
    assert weigh(typed).prior == weigh(BIRTH).prior


@pytest.mark.parametrize(
    "text",
    [
        "| Part | Maker | Price |\n|---|---|---|\n| Valve | Brandt | 14 |\n| Rotor | Okafor | 90 |",
        "- Valve, maker: Brandt, price: 14\n- Rotor, maker: Okafor, price: 90",
    ],
)
def test_the_prior_finds_a_cell(weigh, text):
    questions = ["who is the maker of the rotor", "valve price"]
    assert [likeliest(weigh(asking(own, text))) for own in questions] == ["Okafor", "14"]


def test_a_fuller_name_is_the_same_entity(weigh):
    graph = weigh(BIRTH).graph
    topic = graph.entity[graph.kind == PASSAGE][2]
    assert graph.doc[(graph.entity == topic) & (graph.kind == MENTION)].tolist() == [0, 2, 2]
    for field in ("x", "link_x", "word_x"):
        assert len(graph.feature_names[field]) == graph[field].size(1)


@given(st.lists(_TEXTS, max_size=3), st.text("aB ?", max_size=5))
def test_any_text_is_scored_and_only_words_are_cited(weigh, texts, answer):
    scores = weigh(asking(f"{answer}?", *texts))
    assert all(texts[doc][start:end].strip() for doc, start, end, _ in scores.prior)
    assert all(np.isfinite(scores.bias(doc)).all() for doc in range(len(texts)))
    assert bool(scores.cite(answer)) == bool(scores.prior)


def test_a_citation_holds_its_answer(weigh):
    assert (1, 1) in weigh(BIRTH).cite("Vell")


def test_citations_beat_first_sentences_on_unseen_questions(weigh, data):
    scores = []
    for example in islice(read_examples(data / "hotpotqa/dev.json.gz"), 60):
        gold = set(example.supporting_facts)
        cited = weigh(example, example.supporting).cite(example.answers[0])
        firsts = [(doc, 0) for doc in example.supporting]
        scores.append([2 * len(gold & {*own}) / (len(gold) + len(own)) for own in (cited, firsts)])
    ours, plain = np.mean(scores, axis=0)
    assert ours > max(plain + 0.08, 0.8)


def test_a_run_is_built_fitted_and_then_steers(tales, tiny_models, tmp_path):
    (tmp_path / "t.tsv").write_text(
        "IsA\tlady\tmother\nIsA\tlady\tdaughter\nHasA\tmother\tdaughter"
    )
    graphqa.index_conceptnet(tmp_path / "t.tsv", tmp_path / "index")  # two paths to one word
    graphqa.build_graphs(tales[0], tmp_path / "s", recipe="evidence", conceptnet=tmp_path / "index")
    settings = {"epochs": 1, "holdout": 0, "path_dropout": 0, "channels": 8}
    network = graphqa.fit(tmp_path / "s", tmp_path / "run", settings=settings).model
    graphs = list(GraphDataset(tmp_path / "s"))
    losses = network(Batch.from_data_list(graphs), ())
    alone = torch.cat([network(Batch.from_data_list([graph]), ()) for graph in graphs])
    torch.testing.assert_close(losses, alone)
    network.zero_grad()
    losses.sum().backward()
    assert not [name for name, weight in network.named_parameters() if not weight.grad.any()]
    network.settings = network.settings.model_copy(update={"edges": False})
    assert not torch.allclose(network(Batch.from_data_list(graphs), ()), losses)

    reader = {"model": tiny_models / "t5", "selection": "given", "max_answer_tokens": 2}
    traces = [
        Run.load("pretrained", reader | own).model.trace(Batch(), BIRTH, "Tarn")
        for own in ({}, {"evidence": tmp_path / "run"}, {"steering": 0})
    ]
    assert traces[0].prior == traces[2].prior != traces[1].prior
    [tarn] = [word[:3] for word in traces[0].prior if word.weight > 0.5]
    steered, _, plain = (
        sum(own.weight for own in trace.text if own.doc == tarn[0] and own.end == tarn[2])
        for trace in traces
    )
    assert steered > 2 * plain > 0
    with pytest.raises(GraphQAError, match="no run of the recipe evidence"):
        Run.load("pretrained", reader | {"evidence": "graph"}).predict([BIRTH])


def test_paths_change_the_prior_of_every_command(
    weigh, cli, tales, tiny_models, tmp_path, monkeypatch
):
    lady = next(iter(read_examples(tales[0])))
    joined = EvidenceScorer(conceptnet=tales[1])(lady)
    assert ("lady", "mother") in [path.concepts for path in joined.paths]
    assert joined.prior != weigh(lady).prior
    assert not weigh(lady).paths

    biases, read = [], Seq2SeqReader.read

    def recording(reader, prompts):
        biases.append(prompts[0].bias.tolist())
        return read(reader, prompts)

    monkeypatch.setattr(Seq2SeqReader, "read", recording)
    model = ["--set", f"model={tiny_models / 't5'}", "--set", "max_answer_tokens=1"]
    (story := tmp_path / "story.txt").write_text(f"A lady came. {lady.documents[0].text}")
    for command in [
        ["ask", lady.question, story],
        ["predict", "pretrained", tales[0], "--out", tmp_path / "p.jsonl"],
        ["evaluate", "pretrained", tales[0], "--set", "selection=given"],
    ]:
        firsts = []
        for more in ([], ["--conceptnet", tales[1]]):
            biases.clear()
            cli(*command, *model, *more)
            firsts.append(biases[0])
        assert firsts[0] != firsts[1]
    cli("evaluate", "graph", tales[0], "--conceptnet", tales[1], fails="reads no paths")


def test_a_cut_prompt_keeps_titles_and_its_bias_in_place(weigh, tiny_models):
    lm = Run.load("pretrained", {"model": tiny_models / "t5", "max_tokens": 80}).model.lm
    padded = Document(title="Odo Fell", text=f"{'Rain fell all day. ' * 60}{DIRECTOR.text}")
    example = BIRTH.with_documents([FILM, padded])
    prompt, parts, shortened = fit_prompt(lm, example, [0, 1], weigh(example))
    assert shortened
    assert all(text in prompt.text for text in (FILM.content, "Odo Fell: ", "born in Tarn."))
    assert prompt.text[prompt.bias.argmax() :].startswith("Tarn")
    for at, (doc, start, end) in parts.items():
        assert prompt.text[at:].startswith(example.documents[doc].content[start:end])


def test_a_served_answer_lists_its_paths(tales):
    with serving("The mother [1].") as server:
        settings = {"endpoint": server.url, "model": "stand-in"}
        corpus = graphqa.Corpus(
            texts=["The mother is a lady."], settings=settings, conceptnet=tales[1]
        )
        assert ("lady", "mother") in [
            path.concepts for path in corpus.ask("Who is the lady?").paths
        ]


def test_the_embedder_may_be_a_folder_but_no_other_model(weigh, tiny_models, tmp_path):
    def prior(embedder):
        settings = {"model": tiny_models / "t5", "selection": "given", "embedder": embedder}
        return Run.load("pretrained", settings).model.trace(Batch(), BIRTH, "Tarn").prior

    with pytest.raises(GraphQAError, match="embedder=FOLDER"):
        prior(tmp_path)
    (tmp_path / "onnx").mkdir()
    for file in map(Path, ("tokenizer.json", "onnx/model_quantized.onnx")):
        shutil.copy(
            hf_hub_download(DEFAULT_ENCODER, str(file), local_files_only=True), tmp_path / file
        )
    assert prior(tmp_path) == weigh(BIRTH).prior
    with pytest.raises(GraphQAError, match="is not the embedder"):
        prior(tiny_models / "bert")
