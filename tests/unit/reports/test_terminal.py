from dryrig.reports.terminal import case_lines, terminal_report
from support.report_data import case_result, run_result


def test_lines_are_wrapped_except_for_the_rerun_command():
    case = case_result("a case with a rather long id", "fail", "word " * 30)
    _, *lines, rerun = case_lines(case, 40)
    assert max(map(len, lines)) <= 40
    assert rerun == f"  rerun:    {case.rerun}"
    assert list(case_lines(case, 40, show_rerun=False))[1:] == lines


def test_a_note_that_cases_share_is_shown_once_and_under_a_failure():
    run = run_result(case_result("a", notes=("shared",)), case_result("b", "fail", notes=("shared", "own")))
    lines = [line for line in terminal_report(run, 80) if "note:" in line or "FAIL " in line]
    assert "FAIL" in lines[0]
    assert [line.split()[1] for line in lines if "note:" in line] == ["shared", "own"]
