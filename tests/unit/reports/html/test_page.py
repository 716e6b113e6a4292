import json

import pytest

from dryrig.reports.html.page import html_chunks
from support.report_data import case_result, run_result


@pytest.mark.parametrize("trace", [{"events": 5}, {"events": [{"type": "from the future", "text": 1}]}])
def test_a_trial_with_an_unreadable_trace_keeps_its_result(trace):
    trial = {"result": {"case": "a", "outcome": "pass"}, "trace": trace}
    page = b"".join(html_chunks(run_result(case_result("a")), [b"{}"], [json.dumps(trial).encode()]))
    assert b'"outcome": "pass"},"trace":null}\n' in page


def test_no_text_can_close_an_element():
    case = case_result("</h2><script>", "fail", "</pre></script>", kind="pipeline")
    trial = {
        "result": {"case": case.id, "outcome": "fail"},
        "trace": {"events": [{"type": "exchange", "body": "<!--"}]},
    }
    page = b"".join(html_chunks(run_result(case), [json.dumps(case.id).encode()], [json.dumps(trial).encode()]))
    assert (page.count(b"<script"), page.count(b"</script>"), page.count(b"<!--")) == (4, 4, 0)
