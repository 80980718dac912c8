"""The counts of a build or of a model, in words."""

from collections import Counter
from collections.abc import Mapping

#: Begins the name of a count of empty graphs; the cause follows.
EMPTY = "empty: "

_HELD = ("examples", "nodes", "candidates", "paths")
_LOSSES = {
    "contexts_cut": "Cut {contexts_cut:,} contexts at max_context_tokens, by {tokens_cut:,} "
    "tokens in all.",
    "paths_cut": "Left out {paths_cut:,} paths past max_paths.",
    "unknown_words": "{unknown_words:,} words are not among the word vectors, and got zeros.",
    "contexts_focused": "Read the best-matching sentences, up to focus_tokens, of "
    "{contexts_focused:,} contexts.",
    "prompts_cut": "Shortened {prompts_cut:,} prompts to max_tokens.",
    "skipped": "Skipped {skipped:,} invalid examples.",
}
_MISSING = {
    "candidates_without_mention": "With no mention: {candidates_without_mention:,} candidates, "
    "{answers_without_mention:,} answers.",
    "supporting_passages": "The graphs hold {supporting_passages_in_graphs:,} of the "
    "{supporting_passages:,} supporting passages.",
    "examples_without_path": "With no path: {examples_without_path:,} examples.",
}
_SECOND_COUNTS = ("tokens_cut", "answers_without_mention", "supporting_passages_in_graphs")
_WORDED = {*_HELD, *_LOSSES, *_MISSING, *_SECOND_COUNTS}


def describe(counts: Mapping[str, int]) -> list[str]:
    held = ", ".join(f"{counts[name]:,} {name}" for name in _HELD if counts.get(name))
    missing = [
        sentence.format_map(Counter(counts))
        for name, sentence in _MISSING.items()
        if name in counts
    ]
    return [f"{held}.", *missing, *describe_losses(counts)]


def describe_losses(counts: Mapping[str, int]) -> list[str]:
    """A count without a sentence of its own, such as a plug-in's, is given by its name."""
    worded = [sentence.format(**counts) for name, sentence in _LOSSES.items() if counts.get(name)]
    return worded + [_by_name(name, n) for name, n in counts.items() if n and name not in _WORDED]


def _by_name(name: str, count: int) -> str:
    if name.startswith(EMPTY):
        return f"With an empty graph: {count:,} examples ({name.removeprefix(EMPTY)})."
    return f"{count:,} {name}."
