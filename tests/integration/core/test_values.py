"""Outcomes, statistics, redaction and configuration."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from dryrig import InvalidInput
from dryrig.config import find_config
from dryrig.core.outcomes import worst
from dryrig.core.redaction import Redactor
from dryrig.core.statistics import percentile
from dryrig.core.text import shorten
from support import write


def test_the_order_of_outcomes():
    order = ["fail", "error", "inconclusive", "skipped", "pass"]
    assert [worst(reversed(order[start:])) for start in range(5)] == order
    assert worst([]) != "pass"


@given(st.lists(st.integers(0, 50), min_size=1), st.integers(1, 100))
def test_a_percentile_is_the_least_value_that_covers_its_share(values, rank):
    covering = [value for value in values if sum(other <= value for other in values) * 100 >= rank * len(values)]
    assert percentile(sorted(values), rank) == min(covering)


@pytest.mark.parametrize(
    "secret", ["sk-ant-" + "a1" * 15, "ghp_" + "Z" * 36, 'pa"ss\\wörd-123', "from-the-environment"]
)
def test_a_secret_is_masked_wherever_it_stands(secret, monkeypatch):
    monkeypatch.setenv("SOME_API_KEY", "from-the-environment")
    encoded = Redactor(['pa"ss\\wörd-123']).encode({"deep": [f"a\n{secret} b"], "n": 1})
    assert json.loads(encoded) == {"deep": [f"a\n{'*' * len(secret)} b"], "n": 1}


def test_a_secret_that_a_message_cut_in_two_is_masked():
    secret = "q1w2e3r4t5y6u7i8o9p0" * 4
    assert "q1w2e3r4" not in Redactor([secret]).text(shorten(f"key {secret}", 60))


def test_ordinary_text_is_left_alone(monkeypatch):
    monkeypatch.setenv("GIT_AUTHOR_NAME", "task-runner-of-the-whole-project")
    text = "task-runner-of-the-whole-project at http://localhost:80/a@b"
    assert Redactor().text(text) == text


def test_configuration_is_found_above_and_in_pyproject(tmp_path):
    write(tmp_path, {"pyproject.toml": '[tool.dryrig]\npaths = ["cases"]', "sub/pyproject.toml": "[tool.other]"})
    config = find_config(tmp_path / "sub")
    assert (config.root, config.settings.paths) == (tmp_path, ("cases",))


def test_a_misspelt_setting_names_its_line_and_the_nearest_key(tmp_path):
    write(tmp_path, {"dryrig.toml": '\n[sandbox]\ntrustd = ["."]'})
    with pytest.raises(InvalidInput, match=r"dryrig.toml:3: unknown key 'trustd'; did you mean 'trusted'"):
        find_config(tmp_path)
