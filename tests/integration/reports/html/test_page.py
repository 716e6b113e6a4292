import json
import re

from dryrig import replay
from dryrig.reports.html import page
from support import write
from support.mock_pipeline import crayon, event, fixture


def data_of(folder, name):
    (report,) = folder.glob("harness-report-*.html")
    text = re.search(f'id="{name}">(.*?)</script>', report.read_text(), re.DOTALL)[1]
    return [json.loads(line) for line in text.split("\n") if line]


def test_passing_traces_cannot_crowd_out_a_failure_and_the_cut_is_stated(mock, tmp_path, monkeypatch):
    monkeypatch.setitem(page.TRACE_BUDGET, True, 1)
    monkeypatch.setattr(page, "MAX_TRIALS", 2)
    mock.by_query(z=crayon("wrong", more=[event("text", "word " * 20)] * 1000))
    write(tmp_path, {"fixtures/a.json": [fixture("a"), fixture("b"), fixture("z", trials=3)]})
    replay(project=tmp_path, url=mock.url, output=tmp_path / "out", concurrency=1)
    first, *failures = data_of(tmp_path / "out", "trials")
    assert [trial["result"]["case"] for trial in (first, *failures)] == ["a", "z", "z"]
    trace = failures[0]["trace"]
    assert trace["events_left_out"] > 700
    assert sum(event["type"] == "card" for event in trace["events"]) == 5
    assert "traces: 1 of cases that passed, and 1 of the others" in data_of(tmp_path / "out", "about")[0]["notes"][-1]
    assert len(data_of(tmp_path / "out", "run")[0]["cases"]) == 3
    assert len(json.loads(next((tmp_path / "out").glob("*.json")).read_text())["trials"]) == 5
