"""With the real sentence model, which is downloaded once."""

import sys
from pathlib import Path

import msgspec
import pytest

from dryrig import SetupError, checks
from dryrig.config import find_config
from dryrig.core.events import Grade
from dryrig.llm.grader import Grader
from support import write
from support.judges import cards, said

TESTS_PASS = checks.similar("The tests pass.")


def score(text):
    return TESTS_PASS.grade_now(text).score


def in_project(folder, monkeypatch, model):
    monkeypatch.chdir(write(folder, {"dryrig.toml": f'[semantic]\nmodel = "{model}"'}))


def test_it_tells_topics_apart_and_not_a_denial():
    said("The tests are passing.").expect(TESTS_PASS)
    said("The tests pass.").expect(checks.similar("The tests pass.", min=1))
    with pytest.raises(AssertionError, match=r'a similarity of 0\.1\d+, for "Bananas are yellow."'):
        said("Bananas are yellow.").expect(TESTS_PASS)
    assert score("The tests do not pass.") > score("All tests succeeded.")


def test_the_end_of_a_long_text_counts():
    start = "The release adds a faster parser and mends two crashes. " * 15
    check = checks.similar(start)
    assert check(said(start))
    assert not check(said(start + "Bananas grow in the tropics and turn yellow. " * 60))
    assert not checks.similar(start + "Bananas grow in the tropics and turn yellow. " * 60)(said(start))


def test_text_that_cannot_be_read_never_passes():
    assert checks.similar("The tests pass.", min=0.01).evaluate(said("")).outcome == "fail"
    result = checks.similar("\U0001f600").evaluate(said("\U0001f621"))
    assert result.outcome == "error"
    assert "cannot read" in result.observed
    assert TESTS_PASS(said("The tests pass.\ud800"))


def test_each_card_is_compared():
    check = checks.similar("Invests in battery recycling.", field="cards.*.why", min=0.5)
    good = {"why": "Led two funding rounds for battery recyclers."}
    assert check(cards(good, good))
    assert check.evaluate(cards(good, {"why": "Writes about opera."})).where == "cards.1.why"


def test_a_saved_score_needs_no_model_and_meets_a_new_threshold(tmp_path, monkeypatch):
    graded = Grader(find_config(tmp_path)).graded(said("All tests succeeded.", 0.5), [TESTS_PASS])
    assert graded.usage.cost_usd == 0.5
    assert b"MiniLM" in msgspec.json.encode(graded.of_type(Grade))
    in_project(tmp_path, monkeypatch, "./gone")
    assert not TESTS_PASS(graded)
    assert checks.similar("The tests pass.", min=0.5)(graded)
    assert (
        "there is no folder ./gone" in TESTS_PASS.evaluate(Grader(find_config()).graded(graded, [TESTS_PASS])).observed
    )


def test_a_model_in_a_folder(tmp_path, monkeypatch):
    from huggingface_hub import hf_hub_download

    expected = score("All tests succeeded.")
    (tmp_path / "model").mkdir()
    for name, source in {"tokenizer.json": "tokenizer.json", "model.onnx": "onnx/model_quantized.onnx"}.items():
        (tmp_path / "model" / name).symlink_to(Path(hf_hub_download("Xenova/all-MiniLM-L6-v2", source)))
    in_project(tmp_path, monkeypatch, "model")
    assert score("All tests succeeded.") == expected


@pytest.mark.parametrize(
    ("files", "cause"),
    [({"notes": ""}, "has no tokenizer.json"), ({"tokenizer.json": "{}", "model.onnx": ""}, "could not be loaded")],
)
def test_a_broken_model_is_an_error(tmp_path, monkeypatch, files, cause):
    in_project(tmp_path, monkeypatch, write(tmp_path / "model", files))
    result = TESTS_PASS.evaluate(said("The tests pass."))
    assert result.outcome == "error"
    assert cause in result.observed


def test_a_missing_extra_says_what_to_install(tmp_path, monkeypatch):
    in_project(tmp_path, monkeypatch, tmp_path)
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    assert TESTS_PASS.evaluate(said("The tests pass.")).outcome == "error"
    with pytest.raises(SetupError, match=r"pip install 'dryrig\[semantic\]'"):
        Grader(find_config()).prepare([TESTS_PASS])
