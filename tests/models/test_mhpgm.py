import itertools
import json
import math

import pytest
import torch
from torch.nn.functional import pad
from torch.testing import assert_close

from graphqa import Document, Example, GraphDataset, GraphQAError, Run, build_graphs, evaluate, fit
from graphqa.answering.evidence import EvidenceScorer
from graphqa.models.mhpgm.beam_search import beam_search
from graphqa.models.mhpgm.vocabulary import END, START, UNKNOWN, Context, Vocabulary
from graphqa.nn import PointerGenerator
from graphqa.text.tags import tagger_installed
from graphqa.text.tokens import tokenize
from tests.models.riddles import write_riddles


def test_only_the_graph_solves_riddles_about_unseen_words(tmp_path):
    write_riddles(tmp_path, {"train": 320, "test": 60})
    build_graphs(
        tmp_path / "train.jsonl",
        tmp_path / "s",
        conceptnet=tmp_path / "index",
        settings={"encoder": "none"},
    )
    scores = {}
    for recipe in ("noic", "mhpgm"):
        run = fit(
            tmp_path / "s",
            tmp_path / recipe,
            recipe=recipe,
            settings={"epochs": 4, "halve_every": 0},
        )
        scores[recipe] = evaluate(run, tmp_path / "test.jsonl")["exact_match"]
    assert scores["noic"] >= 90
    assert scores["mhpgm"] <= 30


@pytest.mark.parametrize("seed", range(4))
def test_a_wide_beam_finds_the_likeliest_answer(seed):
    torch.manual_seed(seed)
    decoder, table = PointerGenerator(4, 4, 4, 5, track_copies=True), torch.randn(8, 4)
    for weight in decoder.parameters():
        torch.nn.init.normal_(weight, std=1.5)
    state = decoder.start(torch.randn(1, 3, 4), torch.tensor([[5, 3, 6]]))

    def merit(answer):
        ids = torch.tensor([[[START, *answer, END]]])
        return float(decoder(state, table[ids[..., :-1]], ids[..., 1:]).sum())

    with torch.no_grad():
        answers = [list(a) for n in (1, 2, 3) for a in itertools.product([3, 4, 5, 6], repeat=n)]
        [found] = beam_search(
            decoder, table.__getitem__, state, beams=90, max_words=3, length_penalty=0
        )
        assert found.ids == max(answers, key=merit)


def test_copied_words_keep_their_spelling_and_spacing():
    text = "Then Obi-Wan's ship left."
    tokens = tokenize(text)
    places = [(0, a, b) for a, b in zip(tokens.starts, tokens.ends, strict=True)]
    example = Example(id="1", question="?", documents=(Document(text=text),))
    context = Context(Vocabulary(["on", "ship"]), example, places)
    ids = context.encode(["on", "obi", "-", "wan", "'s", "ship"])
    assert context.decode(ids, [0, 1, 0, 0, 0, 0]) == "on Obi-Wan's ship"


def test_a_strong_prior_has_its_likeliest_word_copied(tales, tmp_path):
    build_graphs(tales[0], tmp_path / "s", settings={"encoder": "none", "epochs": 0, "holdout": 0})
    fit(tmp_path / "s", tmp_path / "run")
    run = Run.load(tmp_path / "run", {"steering": 1000, "max_answer_tokens": 1})
    texts = ["Rain fell all day", "Odo built the pump in Tarn"]
    examples = [
        Example(id=question, question=question, documents=[Document(text=t) for t in texts])
        for question in ("Who built the pump?", "Where was the pump built?")
    ]
    peaks = [max(EvidenceScorer()(e).prior, key=lambda word: word.weight) for e in examples]
    assert [p.answer for p in run.predict(examples)] == [
        texts[peak.doc][peak.start : peak.end] for peak in peaks
    ]


def test_cut_answers_are_counted_and_said(tales, tmp_path, cli):
    build_graphs(tales[0], tmp_path / "s", settings={"encoder": "none", "epochs": 1, "holdout": 0})
    result = cli("fit", tmp_path / "s", "--out", tmp_path / "run", "--set", "max_answer_tokens=1")
    assert "Cut 3 training answers" in result.stderr


@pytest.mark.parametrize("recipe", ["bag-paper", "mhpgm-paper", "noic-paper"])
def test_the_paper_recipes_run_on_the_papers_encoders(data, party, tales, tmp_path, recipe):
    settings = {
        "encoder": data / "elmo",
        "word_vectors": data / "glove/glove.6B.50d.head.txt",
        "tags": recipe == "bag-paper" and tagger_installed(),
        "epochs": 1,
    }
    if recipe != "bag-paper":
        widths = [f"{part}_channels" for part in ("word", "lstm", "decoder", "attention")]
        settings |= dict.fromkeys(widths, 8)
    source = party if recipe == "bag-paper" else tales[0]
    counts = build_graphs(
        source, tmp_path / "s", recipe=recipe, settings=settings, conceptnet=tales[1]
    )
    assert ("x" in GraphDataset(tmp_path / "s")[0]) == (recipe == "bag-paper")
    run = fit(tmp_path / "s", tmp_path / "run")
    assert run.model.vectors.mix.count_nonzero() == 3  # it began at zero
    manifest = json.loads((tmp_path / "run/run.json").read_text())
    assert math.isfinite(manifest["history"][0]["loss"])
    assert manifest["train_examples"] == counts["examples"]
    assert evaluate(tmp_path / "run", tmp_path / "s")["examples"] == counts["examples"]


@pytest.fixture(scope="module")
def glove(tmp_path_factory):
    """Vectors for the concepts of `tales`, most of which no vocabulary holds."""
    path = tmp_path_factory.mktemp("glove") / "vectors.txt"
    words = ["the", "lady", "mother", "daughter", "house", "child", "pump", "water"]
    vectors = torch.randn(len(words), 6, generator=torch.Generator().manual_seed(0))
    table = dict(zip(words, vectors.half().float(), strict=True))
    path.write_text("".join(f"{w} {' '.join(map(str, v.tolist()))}\n" for w, v in table.items()))
    return path, table


def untrained_noic_paper(tales, glove, folder, **changes):
    """Its model, started from the pretrained vectors, and the first graph."""
    settings = {"encoder": "none", "word_vectors": glove[0], "epochs": 0, "min_count": 2}
    settings |= {"word_channels": 8, "lstm_channels": 4, "decoder_channels": 4, **changes}
    build_graphs(
        tales[0], folder / "s", recipe="noic-paper", settings=settings, conceptnet=tales[1]
    )
    run = fit(folder / "s", folder / "run")
    return run.model, run.batch_of([GraphDataset(folder / "s").example(0)])


@pytest.mark.parametrize("stored", [False, True])
def test_words_and_unseen_concepts_start_from_their_vectors(tales, glove, tmp_path, stored):
    model, batch = untrained_noic_paper(tales, glove, tmp_path, store_vectors=stored)
    ids, table = model.vocabulary.ids, glove[1]
    assert_close(model.embedding.weight[ids["the"]], pad(table["the"], (0, 2)))
    assert model.embedding.weight[ids["brand"]].all()  # GloVe lacks it
    [names] = batch.concepts
    assert "child" in {*names} - {*ids}  # it is in no story
    assert_close(model.embed_concepts(batch), pad(torch.stack([table[n] for n in names]), (0, 2)))


def test_wide_vectors_keep_words_and_concepts_in_one_space(tales, glove, tmp_path):
    model, batch = untrained_noic_paper(tales, glove, tmp_path, word_channels=3, min_count=1)
    mother = model.embedding.weight[model.vocabulary.ids["mother"]]
    assert_close(model.unseen_concepts(glove[1]["mother"]), mother)
    assert len(model.embed_concepts(batch).unique(dim=0)) == len(batch.concepts[0])


def test_without_their_vectors_unknown_concepts_are_counted(tales, glove, tmp_path):
    model, batch = untrained_noic_paper(tales, glove, tmp_path, concept_vectors=False, min_count=1)
    unknown = model.embedding.weight[UNKNOWN]
    assert_close(model.embed_concepts(batch)[batch.concepts[0].index("child")], unknown)
    assert model.counts == {"concepts hold a word that is read as <unknown>": 1}


@pytest.mark.parametrize("recipe", ["bag", "noic"])
def test_questions_without_documents_are_refused(write_lines, tmp_path, recipe):
    path = write_lines([{"question": "Which?", "candidates": ["a", "b"], "answers": ["a"]}])
    with pytest.raises(GraphQAError, match=r"they have no documents.*commonsense"):
        build_graphs(path, tmp_path / "s", recipe=recipe, settings={"encoder": "none"})


def test_missing_encoders_say_where_to_get_them(party, tmp_path, cli):
    command = [
        "build-graphs",
        party,
        "--out",
        tmp_path / "s",
        "--recipe",
        "bag-paper",
        "--set",
        "tags=false",
    ]
    cli(*command, fails="graphqa download glove")
    cli(*command, "--set", "word_vectors=none", fails="graphqa download elmo")
