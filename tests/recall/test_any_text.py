"""No text makes recall raise, and none that lacks a word of time makes it work."""

import random
import subprocess
import sys
from itertools import pairwise

import pytest

from since._recall.parsing import mentions
from since._recall.resolving import resolve
from since._recall.vocabulary import in_digits
from since._time import EARLIEST
from tests.recall.test_phrases import CASES, NOW, Numbered

ODD = ["0", "00", "99", "9999", "999999", "9" * 5000, "\0", "\ud800", "٣", "²", "İ", "-", ":", "0.5", "```"]


@pytest.mark.parametrize("seed", range(4))
def test_scrambled_phrases_give_orderly_ranges(seed):
    pick = random.Random(seed)
    phrases = [phrase.split() for phrase, _ in CASES]
    answered = 0
    for _ in range(2500):
        words = [word for phrase in pick.choices(phrases, k=pick.randint(1, 3)) for word in phrase]
        for _ in range(pick.randint(0, 3)):
            words[pick.randrange(len(words))] = pick.choice(pick.choice([ODD, pick.choice(phrases)]))
        text = pick.choice([" ", " ", " ", "-", ""]).join(words)
        zone = pick.choice(["UTC", "Pacific/Apia", "-12:00", "machine"])
        edges = [at for found in resolve(mentions(text), NOW, NOW + 1, zone, Numbered()) for at in found]
        assert all(a < b for a, b in pairwise([EARLIEST - 1, *edges, NOW + 2])), text
        answered += bool(edges)
    assert answered > 1000


@pytest.mark.parametrize("filler", ["9", " ", "a", "may ", "one ", "1-", "the last "])
def test_a_question_is_found_after_a_long_run(filler):
    assert mentions(filler * (100_000 // len(filler)) + " so what of yesterday?") == mentions("yesterday")


@pytest.mark.parametrize(
    ("words", "digits"),
    [
        ("twelfth fortieth ninety-nine", "12th 40th 99"),
        ("one hundred and first", "101th"),
        ("two thousand three hundred four", "2304"),
        ("between two and five", "between 2 and 5"),
        ("someone often seconds it", "someone often seconds it"),
    ],
)
def test_numbers_in_words(words, digits):
    assert in_digits(words) == digits


def test_the_grammar_is_loaded_and_compiled_only_when_needed():
    program = """
import sys, since._recall as recall
assert "since._recall.parsing" not in sys.modules
assert recall.mentions("Please explain this function.") == ()
from since._recall.vocabulary import compiled
assert compiled.cache_info().currsize <= 1
"""
    subprocess.run([sys.executable, "-c", program], check=True)
