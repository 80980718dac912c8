"""Splits an answer as NarrativeQA's `*_tokenized` columns are split."""

import re
from unicodedata import normalize

_QUOTES = str.maketrans({"’": "'", "‘": "'", '"': " ", "“": " ", "”": " ", "`": " "})
_CLITICS = "s|m|d|ll|re|ve"
_LOOSE_CLITIC = re.compile(rf"\s+(?=(?:['’](?:{_CLITICS})|n['’]t)\b)", re.IGNORECASE)
_TITLES = "mr|mrs|ms|messrs|dr|prof|st|jr|sr|lt|col|gen|capt|sgt|rev|mt|vs"
_ABBREVIATION = re.compile(rf"(?:[a-z]\.)+|(?:{_TITLES})\.")
_SENTENCE_ENDS = {".", "!", "?"}

# Applied in turn. None of them changes text that is already split.
_SPLITS = [
    (re.compile(pattern), replacement)
    for pattern, replacement in [
        (r"[;@#$%&?!()\[\]{}<>]|--|\.\.\.|[,:](?!\d)", r" \g<0> "),  # 1,000 and 4:30 stay whole
        (rf"(?<=[\w.])'({_CLITICS})(?=\.?(?:\s|$))", r" \1 "),  # the columns have `Mark s`
        (rf"(?<!\S)'(?!(?:{_CLITICS})\b)(?=\w)", ""),  # and no opening quotes
        (r"(?<=\w)(?:n't|')(?=\.?(?:\s|$))", r" \g<0>"),
        (r"\bcannot\b", "can not"),
    ]
]


def answer_words(text: str) -> list[str]:
    """The lower-cased words of natural or tokenised text, without `.`, `!` and `?`."""
    text = normalize("NFC", text).lower().translate(_QUOTES)
    for pattern, replacement in _SPLITS:
        text = pattern.sub(replacement, text)
    return [_without_full_stop(word) for word in text.split() if word not in _SENTENCE_ENDS]


def tokenized_words(text: str) -> list[str]:
    """The same of text known to be tokenised, whose words are taken as they stand."""
    return [word for word in normalize("NFC", text).lower().split() if word not in _SENTENCE_ENDS]


def rejoin_clitics(text: str) -> str:
    """Turns a tokeniser's `Mark 's` and `do n't` back into natural text."""
    return _LOOSE_CLITIC.sub("", text)


def _without_full_stop(word: str) -> str:
    if word.endswith("..") or _ABBREVIATION.fullmatch(word):
        return word
    return word.removesuffix(".")
