"""Named-entity and part-of-speech tags from spaCy's small English model."""

from collections.abc import Sequence
from functools import cache
from importlib.util import find_spec
from typing import TYPE_CHECKING

from graphqa.errors import GraphQAError
from graphqa.text.tokens import Tokens

if TYPE_CHECKING:
    from spacy.language import Language

_MODEL = "en_core_web_sm"

# Stores hold positions in these lists, so they may only grow at the end. Position 0 is no tag.
_NER = "CARDINAL DATE EVENT FAC GPE LANGUAGE LAW LOC MONEY NORP ORDINAL ORG PERCENT PERSON PRODUCT"
_POS = "ADJ ADP ADV AUX CCONJ DET INTJ NOUN NUM PART PRON PROPN PUNCT SCONJ SYM VERB X SPACE"
NER_TAGS = ["", *_NER.split(), "QUANTITY", "TIME", "WORK_OF_ART"]
POS_TAGS = ["", *_POS.split()]


def tag(texts: Sequence[Tokens]) -> list[list[tuple[int, int]]]:
    """For each word, its positions in `NER_TAGS` and `POS_TAGS`."""
    from spacy.tokens import Doc

    tagger = load_tagger()
    documents = (Doc(tagger.vocab, words=tokens.words) for tokens in texts)
    return [
        [(NER_TAGS.index(word.ent_type_), POS_TAGS.index(word.pos_)) for word in document]
        for document in tagger.pipe(documents, batch_size=32)
    ]


def tagger_installed() -> bool:
    return find_spec(_MODEL) is not None


@cache
def load_tagger() -> "Language":
    import spacy

    if not tagger_installed():
        raise GraphQAError(
            f"Tags need spaCy's model {_MODEL}. Install it with `python -m spacy download "
            f"{_MODEL}` (on conda-forge it is spacy-model-{_MODEL}), or pass --set tags=false."
        )
    return spacy.load(_MODEL, exclude=["parser", "lemmatizer", "senter"])
