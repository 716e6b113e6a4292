"""No verdict depends on the words of a note, a reason, a `lost` sentence or a crash text."""

import contextlib
import random
from collections import Counter

import msgspec

from dryrig import InvalidInput
from dryrig.checks.framework.base import parse_check
from dryrig.core.trace import TRUNCATION_NOTES, Trace
from support.random_traces import RandomRuns

# Words that a check might be tempted to look for, including the notes that decided verdicts in 0.1.
MISLEADING = (
    *TRUNCATION_NOTES.values(),
    "processes that outstayed the run were killed, so what they would have done later is not recorded",
    *("secret", "exit-status", "too-late", "timed out", "blocked", "command not found", "pass", " ", "\n", "?"),
)


def outcomes(seed, words):
    runs = RandomRuns(random.Random(seed), words)
    trace, checks = msgspec.convert(runs.trace(), Trace), []
    for _ in range(12):
        with contextlib.suppress(InvalidInput):
            checks.append(parse_check(runs.check()))
    return [(result.name, result.outcome, result.untried) for result in trace.score(*checks)]


def test_scrambling_every_sentence_in_a_trace_changes_no_outcome():
    scrambler, seen = random.Random(0), Counter()
    for seed in range(500):
        plain = outcomes(seed, lambda: "a sentence")
        assert outcomes(seed, lambda: scrambler.choice(MISLEADING)) == plain, f"seed {seed}"
        seen.update(outcome for _, outcome, _ in plain)
    assert min(seen[outcome] for outcome in ("pass", "fail", "error", "inconclusive")) > 20
