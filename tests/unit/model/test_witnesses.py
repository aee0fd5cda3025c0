"""Texts that tell regexes apart."""

import itertools
import random
import re

import pytest

from controlplane.model.regexes.witnesses import shape_of, witnesses


def matching(patterns, text):
    return frozenset(each for each in patterns if re.search(each, text))


def random_regex(rng, depth=2):
    def part():
        atom = rng.choice(["a", "b", "/", ".", "[ab]", "[^/]"])
        if depth and rng.random() < 0.25:
            atom = f"(?:{random_regex(rng, depth - 1)}|{random_regex(rng, 0)})"
        return atom + rng.choice(["", "", "", "*", "+", "?", "{2}"])

    return "".join(part() for _ in range(rng.randint(1, 3)))


@pytest.mark.parametrize("seed", range(40))
def test_every_set_of_regexes_that_a_short_text_matches_has_a_witness(seed):
    rng = random.Random(seed)
    patterns = [rng.choice(["^", "^", ""]) + random_regex(rng) + rng.choice(["", "$"]) for _ in range(4)]
    texts = ("".join(each) for length in range(1, 5) for each in itertools.product("ab/x", repeat=length))
    found = [matching(patterns, each) for each in witnesses([shape_of(p).term for p in patterns]) if each]
    assert {matching(patterns, text) for text in texts} <= set(found)
    assert len(found) == len(set(found))


def test_a_path_is_one_that_a_router_can_be_given():
    terms = [shape_of(each).term for each in ("^/a//b", r"^/\.\./c", r"^/\.well-known/.+", "^/a/.*/b$")]
    assert sorted(filter(None, witnesses(terms, paths=True))) == ["/", "/.well-known/x", "/a/x/b"]


def test_a_lookahead_after_a_fixed_start_is_tried_both_ways():
    regex = r"^(?:/{0}(?!/api/v1\z|/api/[(])/api/v[0-9]+(?#a|b))"
    shape = shape_of(regex)
    assert (shape.is_exact, shape.prefix) == (True, "/api/v")
    assert {"/api/v1", "/api/v0"} <= set(witnesses([shape.term, *shape.lookaheads], paths=True))


@pytest.mark.parametrize(
    "regex", ["^/.+(?!public)", "^/(?!a)b|/c", r"^/(a)\1", r"^/a\b", "^/[ab]*a[ab]{20}$", "(" * 200]
)
def test_a_regex_that_cannot_be_followed_says_so_and_promises_no_prefix(regex):
    assert (shape_of(regex).is_exact, shape_of(regex).prefix) == (False, "")
