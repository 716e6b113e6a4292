from dryrig.reports.markdown import markdown_report
from dryrig.runs.results import Rate
from support.report_data import case_result, run_result


def test_a_label_cannot_end_its_cell_or_its_code_span():
    rate = Rate(name="a|b`\n# c", hits=1, trials=2, rate=0.5)
    report = markdown_report(run_result(case_result("a", rates=(rate,))))
    assert "|  | `rate` | `95% interval` | `hits` |\n|---|--:|--:|--:|\n" in report
    assert "| `` a\u00a6b` # c `` | 0.50 | - | 1/2 |" in report


def test_clis_are_shown_side_by_side_with_their_names_escaped():
    report = markdown_report(run_result(case_result("a[<b>]", cli="<b>"), case_result("a[c]", "fail", cli="c")))
    assert "| `case` | `<b>` | `c` |\n|---|---|---|\n| `a` | pass | fail |" in report
