"""Four fields away from Wikipedia, as collections and question files that graphqa reads.

`python -m benchmarks.fields` writes them, and counts their questions.

news is MultiHop-RAG (Tang and Yang 2024), regulation is ObliQA (Gokhan et al. 2024), science is
SciFact (Wadden et al. 2020), and conversations is LoCoMo (Maharana et al. 2024). Its licence is
non-commercial, so no weights that are shipped may be trained on it.
"""

import gzip
import json
import re
from collections.abc import Iterable, Iterator
from datetime import datetime
from html import escape
from pathlib import Path
from typing import Any, NamedTuple

import graphqa
from benchmarks.common import DATA, WORK, print_table, written

FIELDS = ("news", "regulation", "science", "conversations")
_SOURCE, _WRITTEN = DATA / "fields", WORK / "fields"
_BEIR = {"regulation": "obliqa", "science": "scifact"}
_NEWS_TESTED, _CONVERSATIONS_TESTED = 250, 4
_LOCOMO_TYPES = {1: "multi-hop", 2: "temporal", 3: "open-domain", 4: "single-hop"}


class QuestionSet(NamedTuple):
    """Sets of one `name` share their `collection`, which is what `index_documents` takes."""

    name: str
    collection: Path
    questions: Path
    split: str | None = None

    def examples(self) -> list[graphqa.Example]:
        return list(graphqa.read_examples(self.questions, split=self.split))


def question_sets(field: str, split: str) -> list[QuestionSet]:
    """A field's `train` or `test` part: one set, or one for each conversation."""
    if field in _BEIR:
        folder = _SOURCE / _BEIR[field]
        return [QuestionSet(field, folder / "corpus.jsonl.gz", folder, split)]
    return {"news": _news, "conversations": _conversations}[field](split)


def _news(split: str) -> list[QuestionSet]:
    """An article is a page, which graphqa cuts. Questions that have no evidence are left out."""
    folder = _WRITTEN / "news"
    for number, article in enumerate(_records("multihop-rag/corpus.jsonl.gz")):
        html = page(article["title"], article["body"].splitlines())
        written(folder / "articles" / f"{number:03}.html", html)
    asked = [
        q | {"id": f"news-{n}"} for n, q in enumerate(_records("multihop-rag/questions.jsonl.gz"))
    ]
    part = {"train": asked[:-_NEWS_TESTED], "test": asked[-_NEWS_TESTED:]}[split]
    for fact in (fact for question in part for fact in question["evidence_list"]):
        fact["title"] = " ".join(fact["title"].split())  # as a page's title is read
    written(folder / f"{split}.jsonl", json_lines(q for q in part if q["evidence_list"]))
    return [QuestionSet("news", folder / "articles", folder / f"{split}.jsonl")]


def _conversations(split: str) -> list[QuestionSet]:
    everything = json.loads(gzip.decompress((_SOURCE / "locomo/locomo10.json.gz").read_bytes()))
    parts = {
        "test": everything[:_CONVERSATIONS_TESTED],
        "train": everything[_CONVERSATIONS_TESTED:],
    }
    return list(map(_conversation, parts[split]))


def _conversation(sample: dict[str, Any]) -> QuestionSet:
    """A session is a dated page with a paragraph for each turn, and a gold passage is a turn.

    The adversarial questions, which have no answer, are left out with those that name no turn.
    """
    name, talk, turns = sample["sample_id"], sample["conversation"], {}
    folder = _WRITTEN / "conversations" / name
    for session in (key for key, value in talk.items() if isinstance(value, list)):
        day = datetime.strptime(talk[f"{session}_date_time"], "%I:%M %p on %d %B, %Y")
        title = f"{talk['speaker_a']} and {talk['speaker_b']}, {day.day} {day:%B %Y}"
        said = {turn["dia_id"]: _turn(turn) for turn in talk[session]}
        written(folder / "sessions" / f"{day:%Y-%m-%d-%H%M}.html", page(title, said.values()))
        turns |= {id: {"title": title, "text": text} for id, text in said.items()}
    questions = []
    for number, asked in enumerate(sample["qa"]):
        named = re.findall(r"D:?(\d+):0*(\d+)", " ".join(asked["evidence"]))  # some are misspelt
        gold = [turns[id] for session, turn in named if (id := f"D{session}:{turn}") in turns]
        if gold and asked["category"] in _LOCOMO_TYPES:
            questions.append(
                {"id": f"{name}-{number}", "question": asked["question"], "answer": asked["answer"]}
                | {"question_type": _LOCOMO_TYPES[asked["category"]], "relevant_passages": gold}
            )
    written(folder / "questions.jsonl", json_lines(questions))
    return QuestionSet(name, folder / "sessions", folder / "questions.jsonl")


def _turn(turn: dict[str, Any]) -> str:
    photo = f" [{turn['blip_caption']}]" if turn.get("blip_caption") else ""
    return " ".join(f"{turn['speaker']}: {turn['text']}{photo}".split())


def _records(name: str) -> Iterator[dict[str, Any]]:
    return map(json.loads, gzip.decompress((_SOURCE / name).read_bytes()).splitlines())


def json_lines(records: Iterable[dict[str, Any]]) -> str:
    return "".join(json.dumps(record) + "\n" for record in records)


def page(title: str, paragraphs: Iterable[str]) -> str:
    """HTML, since Markdown would take some of the text's own characters for markup."""
    body = "".join(f"<p>{escape(text)}</p>\n" for text in paragraphs if text.strip())
    return f'<meta charset="utf-8"><title>{escape(title)}</title>\n<body>\n{body}</body>\n'


def _row(field: str, split: str) -> tuple[str, str, int, int, int]:
    sets = question_sets(field, split)
    examples = [example for found in sets for example in found.examples()]
    return field, split, len(sets), len(examples), sum(len(e.relevant) for e in examples)


if __name__ == "__main__":
    header = ["field", "split", "collections", "questions", "gold passages"]
    print_table("Fields", header, (_row(f, s) for f in FIELDS for s in ("train", "test")))
