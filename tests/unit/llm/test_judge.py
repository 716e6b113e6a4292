"""Reading a judge's verdict."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from dryrig import RunError
from dryrig.llm.judge import read_verdict
from support.judges import FAIL, PASS


@pytest.mark.parametrize(
    "words",
    [
        *("", "PASS", "true", "[]", '[["pass", true]]', "{}", '{"pass": "true"}', '{"pass": 1}', '{"pass": null}'),
        *('{"pass": false, "pass": true}', '{"pass": true, "verdict": "fail"}', '{"pass": true, "reason": 1}'),
        *(f"{FAIL}\n{PASS}", f"It fails, so I will not say {PASS}", PASS[:-1], f"<think>{PASS}", "[" * 100_000),
        f"```json\n{FAIL}\n```\n```json\n{PASS}\n```",
    ],
    ids=lambda words: words[:30],
)
def test_an_unreadable_verdict_is_rejected(words):
    with pytest.raises(RunError, match="not just"):
        read_verdict(words, "Hello.")


@given(st.booleans(), st.text(), st.sampled_from(["{}", " ```json\n{}\n``` ", "<think>pass: true</think>\n{}"]))
def test_a_verdict_is_read_whatever_its_reason(passed, reason, form):
    assert read_verdict(form.format(json.dumps({"reason": reason, "pass": passed})), "Hello.") == (passed, reason)
