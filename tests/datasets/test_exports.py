"""Questions in the layouts in which people publish and export them."""

import json

import pyarrow
import pyarrow.parquet
import pytest

from graphqa import GraphQAError, read_examples

QUESTION = "Where was Odo born?"
TEXTS = ["Odo made it. It is brass.", "Odo was born in Tarn."]
CONTEXT = [["Lamp", ["Odo made it.", " It is brass."]], ["Odo", ["Odo was born in Tarn."]]]
TITLES, SENTENCES = map(list, zip(*CONTEXT, strict=True))
FACTS = {"title": ["Lamp", "Odo"], "sent_id": [1, 0]}
PASSAGES = [{"title": title, "text": text} for title, text in zip(TITLES, TEXTS, strict=True)]
LABELLED = [{"label": "A", "text": "Oss"}, {"label": "B", "text": "Tarn"}]
COLUMNS = {"label": ["A", "B"], "text": ["Oss", "Tarn"]}


@pytest.fixture(params=["jsonl", "parquet"])
def read(request, tmp_path):
    def read(record, **arguments):
        path = tmp_path / f"questions.{request.param}"
        if request.param == "parquet":
            pyarrow.parquet.write_table(pyarrow.Table.from_pylist([record]), path)
        else:
            path.write_text(json.dumps(record))
        [example] = read_examples(path, **arguments)
        return example

    return read


@pytest.mark.parametrize(
    "record",
    [
        {"context": json.dumps(CONTEXT), "answer": "Tarn", "evidences": '[["a", "b", "c"]]'},
        {"context": {"title": TITLES, "content": SENTENCES}, "answer": "Tarn"},
        {"context": [{"content": s, "title": t} for t, s in CONTEXT], "answer": "Tarn"},
        {"golden_answers": ["Tarn"], "metadata": {"context": {"title": TITLES, "s": SENTENCES}}},
        {"paragraphs": PASSAGES, "answer": ["Tarn"]},
        {"ctxs": PASSAGES, "answers": ["Tarn"]},
        {"contexts": PASSAGES, "reference": ["Tarn"]},
        {"context": TEXTS, "ground_truth": "Tarn"},
        {"documents": {"title": TITLES, "text": TEXTS}, "answer": {"value": "Tarn"}},
        {"documents": json.dumps(TEXTS), "answers": '["Tarn"]'},
    ],
)
def test_documents_and_answers_in_any_shape(read, record, caplog):
    example = read({"question": QUESTION, **record})
    assert [document.text for document in example.documents] == TEXTS
    assert example.answers == ("Tarn",)
    assert not caplog.text


def test_sentences_and_supporting_facts_have_their_places(read, caplog):
    facts = {"title": ["Lamp", "Odo", "Odo", "Oss"], "sent_id": [1, 0, 7, 0]}
    example = read({"question": "?", "context": json.dumps(CONTEXT), "supporting_facts": facts})
    assert example.documents[0].text[example.sentence_starts[0][1] :] == "It is brass."
    assert example.supporting_facts == ((0, 1), (1, 0))
    assert example.unplaced_facts == (("Odo", 7), ("Oss", 0))
    assert "1 examples lack a title" in caplog.text


def test_no_gold_is_left_without_gold(read):
    question = {"question": QUESTION, "context": json.dumps(CONTEXT), "evidences": "[]"}
    gold = {"answer": "Tarn", "supporting_facts": FACTS | {"sent_id": [1, 9]}, "type": "bridge"}
    example = read(question | gold | {"evidences": [["Odo", "born in", "Tarn"]]})
    assert example != read(question) == example.without_gold()


def test_longbench_is_cut_into_its_passages(read):
    context = "".join(f"Passage {n}:\n{p['title']}\n{p['text']}\n" for n, p in enumerate(PASSAGES))
    example = read({"input": QUESTION, "context": context, "answers": ["Tarn"], "_id": "a"})
    assert [document.model_dump() for document in example.documents] == PASSAGES
    assert (example.id, example.question, example.answers) == ("a", QUESTION, ("Tarn",))


@pytest.mark.parametrize("answers", [["Tarn", "in Tarn"], []])
def test_squad_nested_is_squad_flat(read, answers):
    asked = {"id": "s", "question": QUESTION}
    spans = [{"text": text, "answer_start": 0} for text in answers]
    paragraph = {"context": TEXTS[1], "qas": [asked | {"answers": spans, "is_impossible": False}]}
    nested = read({"version": "2", "data": [{"title": "Odo_Fell", "paragraphs": [paragraph]}]})
    flat = {"title": "Odo_Fell", "context": TEXTS[1], "answers": {"text": answers}}
    assert nested == read(asked | flat)
    assert nested.documents[0].content == "Odo Fell: Odo was born in Tarn."
    assert nested.answers == (tuple(answers) or ("",))


@pytest.mark.parametrize(
    "record",
    [
        {"question": {"stem": QUESTION, "choices": LABELLED, "question_concept": "secret"}},
        {"question": QUESTION, "choices": COLUMNS, "question_concept": "secret"},
        {"question_stem": QUESTION, "choices": COLUMNS, "fact1": "secret"},
        {"question": QUESTION, "choices": COLUMNS | {"label": ["1", "2"]}, "answerKey": "2"},
    ],
)
def test_commonsenseqa_openbookqa_and_arc(read, record, caplog):
    example = read({"answerKey": "B"} | record)
    assert (example.question, example.candidates) == (QUESTION, ("Oss", "Tarn"))
    assert (example.answers, example.documents) == (("Tarn",), ())
    assert "secret" not in example.model_dump_json()
    assert read(record | {"answerKey": ""}) == example.without_gold()
    assert not caplog.text


@pytest.mark.parametrize(
    "record",
    [
        {"choices": ["Oss", "Tarn"], "answer": "B"},
        {"choices": ["Oss", "Tarn"], "answer": "(b)"},
        {"choices": ["Oss", "Tarn"], "answer": 1},
        {"choices": ["Oss", "Tarn"], "answer": "Tarn"},
        {"choices": ["Oss", "Tarn"], "golden_answers": [1]},
        {"choices": ["Oss", "Tarn"], "label": 1},
        {"choices": LABELLED, "answerKey": "B"},
        {"options": {"A": "Oss", "B": "Tarn"}, "answer": "Tarn", "answer_idx": "B"},
        {"choice_A": "Oss", "choice_B": "Tarn", "answer": "B"},
        {"option1": "Oss", "option2": "Tarn", "answer": "2"},
        {"candidates": ["Oss", "Tarn"], "answer": "B"},
    ],
)
@pytest.mark.parametrize("documents", [{}, {"documents": TEXTS}, {"context": TEXTS[1]}])
def test_choices_with_a_letter_or_an_index(write_lines, record, documents, caplog):
    [example] = read_examples(write_lines([{"question": QUESTION, **record, **documents}]))
    assert (example.candidates, example.answers) == (("Oss", "Tarn"), ("Tarn",))
    assert bool(example.documents) == bool(documents)
    assert not caplog.text


@pytest.mark.parametrize(
    ("record", "candidates", "answer"),
    [
        ({"answer": 0}, (), "0"),
        ({"answers": [1931.0]}, (), "1931"),
        ({"answer": False}, (), "no"),
        ({"candidates": [1, 0.5], "answer": 1}, ("1", "0.5"), "1"),
        ({"choices": [1930, 1931], "answer": 1931}, ("1930", "1931"), "1931"),
        ({"choices": [1, 0], "answer_key": 1}, ("1", "0"), "0"),
        ({"candidates": ["B", "A"], "answer": "A"}, ("B", "A"), "A"),
    ],
)
def test_numbers_are_answers_too(read, record, candidates, answer):
    example = read({"question": QUESTION, **record})
    assert example.candidates == candidates
    assert example.answers == (answer,)


@pytest.mark.parametrize(
    ("record", "message"),
    [
        ({"choices": [1, 0], "answer": 1}, "is one choice and also points at another"),
        ({"choices": ["Oss", "Tarn"], "answer": 2}, "counted from 0"),
        ({"choices": COLUMNS, "answerKey": "C"}, "'C' is none of A, B"),
        ({"choices": COLUMNS | {"label": ["A"]}}, "differ in length"),
    ],
)
def test_an_answer_in_doubt_is_refused(read, record, message):
    with pytest.raises(GraphQAError, match=message):
        read({"question": QUESTION, **record})


@pytest.mark.parametrize(
    ("record", "field"),
    [
        ({"documents": TEXTS, "right_answer": "Tarn"}, "right_answer"),
        ({"documents": TEXTS, "answers": ["Tarn"], "answer": "Oss"}, "answer"),
        ({"candidates": ["Tarn"], "choices": ["Oss"]}, "choices"),
        ({"paragraphs": PASSAGES, "options": ["Oss"]}, "options"),
        ({"wiki_passages": TEXTS}, "wiki_passages"),
        ({"label": "Tarn"}, "label"),
    ],
)
def test_a_field_that_may_matter_is_not_dropped_in_silence(read, record, field, caplog):
    read({"question": QUESTION, **record})
    assert f"were not read: '{field}' in 1 of its examples" in caplog.text


def test_a_question_alone_will_do_and_may_name_its_entities(read):
    example = read({"qid": 7, "question": QUESTION, "entities": ["Odo"]})
    assert (example.id, example.documents, example.entities) == ("7", (), ("Odo",))


@pytest.mark.parametrize(
    "text",
    [
        "[Zoë, Jr.] acts in what\tUp|1931\nwho made [[REC] 2]\tOdo\n",
        '\ufeffQuestion\tAnswers\r\n\r\n"[Zoe\u0308, Jr.] acts in what"\tUp | 1931\t\r\n'
        "who made [[REC] 2]\tOdo",
    ],
)
def test_metaqa(tmp_path, text):
    (tmp_path / "2-hop").mkdir()
    (tmp_path / "2-hop/qa_test.txt").write_bytes(text.encode())
    examples = list(read_examples(tmp_path / "2-hop/qa_test.txt"))
    assert [(e.question, e.entities, e.answers, e.question_type) for e in examples] == [
        ("Zoë, Jr. acts in what", ("Zoë, Jr.",), ("Up", "1931"), "2hop"),
        ("who made [REC] 2", ("[REC] 2",), ("Odo",), "2hop"),
    ]


@pytest.mark.parametrize(
    ("line", "message"),
    [("who made Up\tOdo", "no .name in brackets"), ("who made [Up] Odo", "no tab")],
)
def test_metaqa_names_a_bad_line(tmp_path, line, message):
    (tmp_path / "qa.txt").write_text(f"who made [Up]\tOdo\n{line}\n")
    with pytest.raises(GraphQAError, match=f"line 2.*{message}"):
        list(read_examples(tmp_path / "qa.txt"))
