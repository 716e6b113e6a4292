from xml.etree import ElementTree

from dryrig.reports.junit import junit_report
from support.report_data import case_result, run_result


def test_any_text_gives_well_formed_xml():
    text = '"/><x>&]]>\x00\ud800'
    root = ElementTree.fromstring(junit_report(run_result(case_result(f"{text}\n", "fail", text, file=text))))
    (case,) = root.iter("testcase")
    shown = '"/><x>&]]>\\x00\\ud800'
    assert (case.get("name"), case.get("file")) == (f"{shown}\n", shown)
    assert f"observed: {shown}" in case.find("failure").text


def test_only_a_pass_is_green():
    outcomes = ("pass", "fail", "error", "inconclusive", "skipped")
    root = ElementTree.fromstring(junit_report(run_result(*(case_result(name, name) for name in outcomes))))
    tags = [[child.tag for child in case] for case in root.iter("testcase")]
    assert tags == [[], ["failure"], ["error"], ["error"], ["skipped"]]
    assert [root.get(name) for name in ("tests", "failures", "errors", "skipped")] == ["5", "1", "2", "1"]
