"""Files that were once misread. `faults/expected.jsonl` says what one passage of each holds."""

import json
from pathlib import Path

import pytest

from graphqa.documents.files import read_passages

FAULTS = Path(__file__).parent / "faults"
EXPECTED = [json.loads(line) for line in (FAULTS / "expected.jsonl").read_bytes().splitlines()]


@pytest.mark.parametrize("fault", EXPECTED, ids=lambda fault: fault["file"])
def test_one_passage_holds_what_it_must(fault):
    losses = []
    passages = read_passages(FAULTS / fault["file"], warn=losses.append)
    texts = [" ".join(" ".join([p.title, *p.headings, p.text]).split()) for p in passages]
    assert (losses and fault.get("or_warns")) or any(
        all(words in text for words in fault["must_hold"])
        and not any(words in text for words in fault["must_not_hold"])
        for text in texts
    )
