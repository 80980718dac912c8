"""The last two stages for a served model: it reads many passages, and writes with citations."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import PurePath
from typing import NamedTuple

from graphqa.answering.claims import checked, without_marks
from graphqa.answering.outcome import THRESHOLD, Outcome, Question, with_unknown_words
from graphqa.answering.retrievers import Retriever, chain_to_read, in_chain_order
from graphqa.corpus.hits import Hit, TripleHit
from graphqa.errors import GraphQAError
from graphqa.example import Prediction
from graphqa.readers.base import NO_ANSWER, Reading
from graphqa.readers.server import ServerReader

_EXPLAIN = (
    "Answer from the numbered passages alone. Begin with the answer, and be brief. Explain, count "
    "or summarise if the question calls for it. If a list or steps are asked for, give all of them."
)
_CITE = (
    "End each sentence with the numbers of the passages that it rests on, as in [1] or [2][3]. "
    f'If the passages do not answer the question, reply only "{NO_ANSWER}".'
)
_SHORTEST_PASSAGE = 40  # tokens. As many passages are searched for as would fit at this length
_NUMBER_TOKENS = 3  # of a passage's [12]
_LONGEST_TURN = 1000  # characters of the last question, and of its answer


class Turn(NamedTuple):
    question: str
    answer: str


class Composer:
    def __init__(self, reader: ServerReader, retriever: Retriever, threshold: float) -> None:
        self._reader, self._retriever = reader, retriever
        # What is not supported is marked. Only a user who asks for more has it withheld.
        self._threshold = threshold if threshold > THRESHOLD else 0

    def explain(self, question: Question, after: Turn | None) -> Outcome:
        """Sentences with their marks, for a person. The question may refer to the turn `after`."""
        settings = self._reader.settings
        is_default = settings.instruction == type(settings).model_fields["instruction"].default
        if after:
            after = Turn(*(without_marks(text)[:_LONGEST_TURN] for text in after))
        return self._compose([question], _EXPLAIN if is_default else settings.instruction, after)[0]

    def answer(self, questions: Sequence[Question]) -> list[Outcome]:
        """Each answer alone and without marks, as scores want it."""
        outcomes = self._compose(questions, self._reader.settings.instruction)
        return [*map(_bare, outcomes)]

    def _compose(
        self, questions: Sequence[Question], instruction: str, after: Turn | None = None
    ) -> list[Outcome]:
        instruction = f"{instruction} {_CITE}"
        found = [self._passages(question, instruction, after) for question in questions]
        prompts = [self._prompt(question, read.values(), after) for question, read in found]
        replies = self._reader.complete(prompts, instruction)
        return [self._judged(*own, reply, after) for own, reply in zip(found, replies, strict=True)]

    def _passages(
        self, question: Question, instruction: str, after: Turn | None
    ) -> tuple[Question, dict[Hit, str]]:
        """The question with more hits, and the best of them that fit the prompt.

        Those are in the order of their chains, each as the model sees it.
        """
        reader, chosen = self._reader, dict[int, str]()
        frame = instruction + self._prompt(question, [], after)
        if (room := reader.max_tokens - reader.count_tokens(frame)) < _SHORTEST_PASSAGE:
            raise GraphQAError(
                f"The question leaves no room for passages in {reader.max_tokens:,} tokens. "
                "Raise --set max_tokens=N."
            )
        hits, best_first = self._search(question, after)
        for at in best_first:
            ends = reader.token_ends(text := _labelled(question, hits[at]))
            fits = len(ends) + _NUMBER_TOKENS <= room
            if fits or not chosen:
                chosen[at] = text if fits else text[: ends[room - _NUMBER_TOKENS - 1]]
                room -= len(ends) + _NUMBER_TOKENS
        texts = {hits[at]: text for at, text in chosen.items()}
        return question._replace(hits=hits), {h: texts[h] for h in in_chain_order(hits, chosen)}

    def _search(self, question: Question, after: Turn | None) -> tuple[list[Hit], list[int]]:
        """The hits, and their positions from the best on.

        A question may follow the last one up or change the subject, so two searches take turns.
        """
        source, example = question.source, question.example
        top_k = self._reader.max_tokens // _SHORTEST_PASSAGE
        hits = self._retriever.search(source, example, top_k) if source and question.hits else []
        ranks = {hit.number: rank for rank, hit in enumerate(hits)}
        if source and after:
            joined = example.model_copy(update={"question": " ".join([*after, question.text])})
            for rank, hit in enumerate(self._retriever.search(source, joined, top_k)):
                if hit.number not in ranks:
                    hits.append(replace(hit, reached_from=None, via=""))
                ranks[hit.number] = min(rank, ranks.get(hit.number, rank))
        return hits, sorted(range(len(hits)), key=lambda at: ranks[hits[at].number])

    def _prompt(self, question: Question, texts: Iterable[str], after: Turn | None) -> str:
        context = "".join(f"\n\n[{number}] {text}" for number, text in enumerate(texts, 1)) + "\n\n"
        if after:
            context += f"Earlier question: {after.question}\nEarlier answer: {after.answer}\n\n"
        template = self._reader.settings.prompt
        return template.format(context=context, question=question.text, options="")

    def _judged(
        self, question: Question, read: dict[Hit, str], reply: Reading, after: Turn | None
    ) -> Outcome:
        id, bare = question.example.id, without_marks(reply.answer, read.values())
        # A reply that cites something may say that a part of the question is unanswerable.
        opening = bare if bare == reply.answer else bare[: len(NO_ANSWER) + 2]
        if NO_ANSWER in opening.lower() or not (read and bare):
            note = with_unknown_words("The model finds no answer in the passages.", question)
            prediction = Prediction(id, bare, confidence=0.0, declined=True, note=note)
            return Outcome(prediction, question.hits, chain_to_read(question.hits))
        asked = f"{after.question} {question.text}" if after else question.text
        answer, claims, cited = checked(reply.answer, asked, read)
        count = sum(claim.supported for claim in claims)
        note = f"Sentences that their passages support: {count} of {len(claims)}."
        note += " The answer was cut at max_answer_tokens." * reply.cut
        share = count / len(claims)
        prediction = Prediction(
            id, answer, confidence=share, declined=share < self._threshold, note=note
        )
        return Outcome(prediction, question.hits, [*read], cited, claims=claims)


def _bare(outcome: Outcome) -> Outcome:
    answer = without_marks(outcome.prediction.answer, (hit.text for hit in outcome.read))
    return replace(outcome, prediction=replace(outcome.prediction, answer=answer), claims=())


def _labelled(question: Question, hit: Hit) -> str:
    """Under its headings, its file's name and its date. The file's folder is not sent."""
    assert question.source
    if isinstance(hit, TripleHit):  # from a part of a list, the model would count wrongly
        more = f" (an incomplete list by {', '.join(hit.partial)})" * bool(hit.partial)
        return f"{hit.title}{more}\n{hit.text}"
    date = question.source.passage(hit.number).date
    about = ", ".join(filter(None, [PurePath(hit.source).name, date]))
    return f"{hit.document.title} ({about})".removesuffix(" ()").strip() + f"\n{hit.text}"
