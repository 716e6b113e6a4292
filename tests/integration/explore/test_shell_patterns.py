"""POSIX regular expressions, converted to Python's syntax, against grep."""

import re
import subprocess

from hypothesis import given, settings
from hypothesis import strategies as st

from dryrig.explore.languages.shell import filters

LINES = ["", "a", "ab", "aab", "b a", "a|b", "(a)", "a+", "a{2}", "*a", "a.b", "a\\b", "A1", "]", "a^b$", "d"]
ATOMS = ["a", "b", ".", r"\.", "[ab]", "[^a]", r"[\]", "[]a]", "[[:upper:][:digit:]]", r"\w", "(a|b)", r"\(a\|b\)"]
REPEATS = ["", "", "*", "+", "?", r"\+", r"\?", "{2}", r"\{2\}", "+?"]
BRANCH = st.builds(
    "{}{}{}".format,
    st.sampled_from(["", "^", r"\<"]),
    st.lists(st.builds(str.__add__, st.sampled_from(ATOMS), st.sampled_from(REPEATS)), min_size=1, max_size=3).map(
        "".join
    ),
    st.sampled_from(["", "$", r"\b"]),
)


@settings(max_examples=150, deadline=None)
@given(
    st.lists(BRANCH, min_size=1, max_size=2),
    st.sampled_from(["|", r"\|"]),
    st.sampled_from(["-G", "-E", "-F", "-Ei", "-x"]),
)
def test_a_converted_pattern_selects_the_lines_that_grep_does(branches, bar, option):
    arguments = [option, "-e", bar.join(branches)]
    printed = subprocess.run(["grep", *arguments], input="\n".join(LINES), capture_output=True, text=True, check=False)
    [regex] = filters.parse("grep", arguments).regexes()
    assert [line for line in LINES if re.search(regex, line)] == printed.stdout.splitlines()
