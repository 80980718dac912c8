"""Retrieval sets: BEIR's folders, TREC's topics and DPR's positives."""

import gzip
import json

import pytest

from graphqa import Document, Example, GraphQAError, read_examples

LAMP = Document(id="doc-3", title="Wren lamp", text="The Wren lamp was designed by Odo Fell.")
VASE = Document(id="17", title="Lark vase", text="The Lark vase is made of blue glass.")
ASKED = {"51": "Who designed the Wren lamp?", "52": "Glass, or brass & tin?", "53": "Who else?"}
GRADES = [("51", "doc-3", 2), ("51", "17", 0), ("52", "17", 1), ("52", "doc-3", 3), ("53", "17", 0)]


def lines(rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


def judged(row, header=""):
    return header + "".join(row.format(q=q, d=d, g=g) + "\n" for q, d, g in GRADES)


def asked(row, header=""):
    return header + "".join(row.format(q=q, text=text) + "\n" for q, text in ASKED.items())


BEIR = {
    "queries.jsonl": lines({"_id": q, "text": text, "metadata": {}} for q, text in ASKED.items()),
    "corpus.jsonl": lines({"_id": d.id, "title": d.title, "text": d.text} for d in (LAMP, VASE)),
    "qrels/test.tsv": judged("{q}\t{d}\t{g}", "query-id\tcorpus-id\tscore\n"),
}
QRELS = {
    "trec": judged("{q} 0 {d} {g}"),
    "trec with tabs": judged("{q}\tQ0\t{d}\t{g}"),
    "trec, aligned": judged("{q}  0   {d} {g}\r"),
    "no header": judged("{q}\t{d}\t{g}"),
    "spreadsheet": judged("{g}.0;{d};{q};\r\n;;;", "\ufeffMy labels;;;\nScore;Doc ID;Query ID;\n"),
    "commas": judged('"{q}","{d}",{g}', "qid,docid,relevance\n"),
    "json": lines({"query-id": int(q), "corpus-id": d, "score": g} for q, d, g in GRADES),
    "judged twice": judged("{q} 1 {d} {g}\n{q} 2 {d} -2"),
}
TOPICS = {
    "sgml": asked("<top>\n<num> Number: 0{q}\n<title> Topic: {text}\n\n<desc> More.\n</top>"),
    "xml": asked('<topic number="{q}">\n<query>{text}</query></topic>', "<topics>").replace(
        "&", "&amp;"
    ),
    "tabs": asked("{q}\t{text}"),
    "spreadsheet": asked('"{text}",{q},x', "My topics\n\nQuery,Topic ID,Note\n"),
}


@pytest.fixture
def folder(tmp_path):
    def folder(files):
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(exist_ok=True)
            content = gzip.compress(text.encode()) if name.endswith(".gz") else text.encode()
            (tmp_path / name).write_bytes(content)
        return tmp_path

    return folder


def gold(path, **arguments):
    return {(e.id, e.question): e.relevant for e in read_examples(path, **arguments)}


def expected(lamp=LAMP, vase=VASE):
    return {("51", ASKED["51"]): {lamp: 2}, ("52", ASKED["52"]): {vase: 1, lamp: 3}}


@pytest.mark.parametrize("suffix", ["", ".gz"])
def test_a_beir_folder_gives_its_judged_queries(folder, suffix, caplog):
    path = folder({name + suffix: text for name, text in BEIR.items()})
    with caplog.at_level("INFO", "graphqa"):
        assert gold(path) == gold(path, split="TEST") == expected()
    assert "1 queries have no relevant passage" in caplog.text


@pytest.mark.parametrize("layout", QRELS)
def test_qrels_however_they_are_saved(folder, layout):
    assert gold(folder(BEIR | {"qrels/test.tsv": QRELS[layout]})) == expected()


@pytest.mark.parametrize("layout", TOPICS)
def test_topics_find_their_qrels_and_know_passages_by_id(folder, layout):
    other = {"topics.dl20.txt": "1\tOther?", "qrels.dl20.txt": "1 0 a 1"}
    path = folder({"topics.dl19.txt": TOPICS[layout], "qrels.dl19.txt": QRELS["trec"]} | other)
    by_id = expected(Document(id="doc-3", text=""), Document(id="17", text=""))
    assert gold(path, split="dl19") == by_id
    assert gold(path / "topics.dl19.txt") == by_id | {("53", ASKED["53"]): {}}


def test_a_split_is_chosen_and_never_guessed(folder):
    path = folder(BEIR | {"qrels/train.tsv": "53\t17\t1"})
    assert gold(path, split="train") == {("53", ASKED["53"]): {VASE: 1}}
    assert gold(path / "queries.jsonl", split="test") == expected()
    assert gold(path / "queries.jsonl") == {pair: {} for pair in ASKED.items()}
    for split in (None, "dev"):
        with pytest.raises(GraphQAError, match=r"test.tsv, qrels.train.tsv. Choose .* --split"):
            gold(path, split=split)


def test_topics_do_not_take_the_qrels_of_another_part(folder):
    path = folder({"queries.train.tsv": TOPICS["tabs"], "qrels.dev.tsv": QRELS["trec"]})
    assert gold(path / "queries.train.tsv") == {pair: {} for pair in ASKED.items()}


def test_a_querys_answer_is_taken_from_its_metadata(write_lines):
    query = {"_id": "1", "text": "Who?", "metadata": {"answer": "Odo"}}
    assert read_examples(write_lines([query])).first().answers == ("Odo",)


def test_bare_queries_are_questions_and_a_collection_is_not(folder):
    path = folder({"a.jsonl": BEIR["queries.jsonl"], "b.jsonl": BEIR["corpus.jsonl"]})
    assert gold(path / "a.jsonl") == {pair: {} for pair in ASKED.items()}
    with pytest.raises(GraphQAError, match="no known format"):
        gold(path / "b.jsonl")


def test_a_table_of_questions_and_answers_is_not_taken_for_ids_and_queries(folder):
    with pytest.raises(GraphQAError, match="line 2: it is not an id and a query"):
        gold(folder({"queries.csv": "question,answer\nWho made it?,Odo\n"}))


def test_what_the_files_lack_of_each_other_is_counted(folder, caplog):
    path = folder(BEIR | {"qrels/test.tsv": "51\tdoc-3\t1\n51\tgone\t1\n99\t17\t1"})
    assert gold(path) == {("51", ASKED["51"]): {LAMP: 1, Document(id="gone", text=""): 1}}
    assert "1 of 3 relevant passages are not in" in caplog.text
    assert "1 judged queries are not in" in caplog.text


@pytest.mark.parametrize("row", ["52\t17", "52\t17\thigh", "52\t17\tnan", "52 Q0 17 1 9.5 run"])
def test_a_bad_judgment_is_named(folder, row):
    with pytest.raises(GraphQAError, match=r"test.tsv, line 2: it is not a query's id"):
        gold(folder(BEIR | {"qrels/test.tsv": f"51\tdoc-3\t1\n{row}"}))


def test_passages_that_are_there_for_being_gold_are_never_seen(folder, write_lines):
    positive = {"title": LAMP.title, "text": LAMP.text, "passage_id": "doc-3", "score": 1000}
    dpr = {"question": "Who?", "positive_ctxs": [positive], "hard_negative_ctxs": [{"text": "No."}]}
    [alone] = read_examples(write_lines([dpr]))
    assert alone.relevant == {LAMP: 1}
    for example in [alone, *read_examples(folder(BEIR))]:
        assert example.needs_corpus
        assert example.without_gold() == Example(
            id=example.id, question=example.question, format=example.format
        )
        assert Example.model_validate_json(example.model_dump_json()) == example


@pytest.mark.parametrize("given", [[VASE], [VASE, LAMP]])
def test_documents_that_were_given_are_seen_as_they_were_given(write_lines, given):
    record = {"question": "Who?", "ctxs": [document.model_dump() for document in given]}
    [plain, labelled] = read_examples(
        write_lines([record | {"id": 1}, record | {"id": 1, "positive_ctxs": [LAMP.model_dump()]}])
    )
    assert labelled.without_gold() == plain
    assert [document.text for document in labelled.relevant] == [LAMP.text]
    assert not labelled.needs_corpus


def test_an_example_without_the_newer_fields_is_stored_as_it_was():
    example = Example(id="1", question="Who?", documents=[Document(text="Odo.")])
    stored = json.loads(example.model_dump_json())
    assert stored["documents"] == [{"text": "Odo.", "title": ""}]
    assert not stored.keys() & {"grades", "gold_only"}


@pytest.mark.parametrize(("name", "count"), [("scifact", 300), ("obliqa", 2786)])
def test_real_sets_are_read_whole(data, name, count):
    examples = list(read_examples(data / "fields" / name, split="test"))
    assert len(examples) == count
    assert all(e.relevant and all(document.id for document in e.relevant) for e in examples)
