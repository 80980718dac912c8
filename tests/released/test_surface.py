"""A program written against a release keeps working. The JSON files here never change."""

import json
from pathlib import Path

import pytest

from tests.released import surface

POSITIONAL = ("POSITIONAL_ONLY", "POSITIONAL_OR_KEYWORD")


@pytest.fixture(params=sorted(Path(__file__).parent.glob("*.json")), ids=lambda path: path.stem)
def released(request):
    return json.loads(request.param.read_text())


def breaks(before, now):
    """Why a call that suited the parameters `before` may not suit those of `now`."""
    current = {name: (place, kind, default) for place, (name, kind, default) in enumerate(now)}
    for place, (name, kind, default) in enumerate(before):
        if name not in current:
            yield f"{name} is gone"
        elif kind in POSITIONAL and current[name][:2] != (place, kind):
            yield f"{name} has moved"
        elif default not in (None, current[name][2]):
            yield f"{name} has another default"
    for name in current.keys() - {own[0] for own in before}:
        if current[name][2] is None and not current[name][1].startswith("VAR_"):
            yield f"{name} is new and required"


def test_each_kind_of_break_is_noticed():
    a, b = ["a", POSITIONAL[1], None], ["b", POSITIONAL[1], "1"]
    for now in ([a], [b, a], [a, ["b", POSITIONAL[1], "2"]], [a, b, ["c", "KEYWORD_ONLY", None]]):
        assert list(breaks([a, b], now))
    assert not list(breaks([a, b], [a, b, ["c", "KEYWORD_ONLY", "0"]]))


def test_every_signature_takes_the_calls_that_it_took(released):
    now = surface.signatures()
    assert released["signatures"].keys() - now.keys() == set()
    found = {name: [*breaks(before, now[name])] for name, before in released["signatures"].items()}
    assert {name: causes for name, causes in found.items() if causes} == {}


def test_every_command_takes_the_flags_that_it_took(released):
    commands = surface.flags()
    for command, before in released["flags"].items():
        now = commands[command]
        for flag, was in before.items():
            assert now[flag]["is_flag"] == was["is_flag"], (command, flag)
            assert set(was["choices"]) <= set(now[flag]["choices"]), (command, flag)
        for flag in (flag for flag in now if now[flag]["required"]):
            assert before[flag]["required"], (command, flag)


def test_every_recipe_takes_the_settings_that_it_took(released):
    now = surface.settings()
    for recipe, keys in released["settings"].items():
        assert set(keys) <= set(now[recipe]), recipe
