"""Every name, argument and flag of a release keeps working. Never edit a release's file."""

import json
from itertools import takewhile
from pathlib import Path

import pytest
from support.surface import surface


def positional(words):
    return [word.rstrip("=") for word in takewhile(lambda word: not word.startswith("*"), words)]


def breaks(old, new):
    """The ways in which a call that suited the parameters `old` can fail on `new`."""
    if positional(new)[: len(positional(old))] != positional(old):
        yield "the order of its positional parameters changed"
    for word in old:
        if word.startswith("*"):
            stars = word[: word.count("*")]
            if word != "*" and not any(other.count("*") == len(stars) and other != "*" for other in new):
                yield f"{word} is gone"
        elif word not in new and f"{word}=" not in new:
            yield f"{word} is gone, or has lost its default"
    for word in new:
        if not word.startswith("*") and not word.endswith("=") and word not in old:
            yield f"{word} is newly required"


@pytest.mark.parametrize("release", sorted(Path(__file__).parent.glob("*.json")), ids=lambda path: path.stem)
def test_a_release_keeps_working(release):
    today, released = surface(), json.loads(release.read_text())
    assert [name for name in released if name not in today] == []
    assert [(name, why) for name, old in released.items() for why in breaks(old.split(), today[name])] == []


@pytest.mark.parametrize(
    ("old", "new", "fine"),
    [
        ("a b=", "a b= c= * d=", True),
        ("a * b=", "a b=", True),
        ("a b=", "a c= b=", False),
        ("a b=", "a b", False),
        ("a * b=", "a", False),
        ("a", "a * b", False),
        ("a **keys", "a *args", False),
    ],
)
def test_what_counts_as_a_break(old, new, fine):
    assert any(breaks(old.split(), new.split())) != fine
