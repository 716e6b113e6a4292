"""Matchers against JavaScript's own regular expressions."""

import json
import random
import subprocess

import pytest
import regex

from dryrig.agents.hooks.js_regex import InvalidRegex, UnsupportedRegex, search, translate

REGEX_PIECES = [
    *"ab-.^$|*+?()[]{}\\,2",
    "(?:",
    "(?<=",
    "(?<!",
    ")",
    "(?=",
    "(?!",
    "(?<n>",
    "(?P<n>",
    "(?>",
    "[^",
    "{2}",
    "{,2}",
    "{1,}",
]
REGEX_PIECES += [r"\w", r"\d", r"\s", r"\b", r"\B", r"\A", r"\Z", r"\x61", r"\p"]
SUBJECTS = ["a", "ab", "aab", "a-b", "b2", "A", "Z", "p", "a b", "a{,2}", "é", "a]"]


@pytest.mark.needs("node")
def test_regexes_agree_with_javascript():
    rng = random.Random(0)
    sources = ["".join(rng.choices(REGEX_PIECES, k=rng.randint(1, 6))) for _ in range(10_000)]
    script = """const [sources, subjects] = JSON.parse(require("fs").readFileSync(0, "utf8"));
        console.log(JSON.stringify(sources.map(source => {
            try { return subjects.map(subject => new RegExp(source).test(subject)) } catch { return null } })))"""
    node = subprocess.run(["node", "-e", script], input=json.dumps([sources, SUBJECTS]), capture_output=True, text=True)
    compared = 0
    for source, expected in zip(sources, json.loads(node.stdout), strict=True):
        try:
            ours = [search(source, subject) for subject in SUBJECTS]
        except InvalidRegex:
            ours = None
        except UnsupportedRegex:
            continue
        assert ours == expected, source
        if expected:
            assert [bool(regex.search(translate(source), subject, regex.ASCII)) for subject in SUBJECTS] == expected
        compared += 1
    assert compared > 9900


@pytest.mark.parametrize(
    ("source", "flags", "matching", "other"),
    [
        ("^rm$", "gi", "RM", "rm\n"),
        ("^rm$", "m", "ls\nrm\nls", "rmdir"),
        ("a.b", "s", "a\nb", "ab"),
        (r"(?<q>['`])x\k<q>(y)\2", "", "'x'yy", "'x`yy"),
        (r"[\u{1F600}-\u{1F64F}]", "u", "😀", "u"),
        (r"[\s\/]\.env", "", "/.env", "a.env"),
    ],
)
def test_a_translated_pattern_keeps_its_flags_and_references(source, flags, matching, other):
    assert regex.search(translate(source, flags), matching)
    assert not regex.search(translate(source, flags), other)
