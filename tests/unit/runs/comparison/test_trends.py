import pytest

from dryrig.runs.comparison.trends import CaseRecord, as_flaky, as_regressed


@pytest.mark.parametrize(
    ("past", "is_flaky"),
    [
        *((past, False) for past in ("PPFF", "FFPP", "PFFFP", "PFP", "PEP", "PFFP", "FPFP", "PFPF", "PFFFPFFFP")),
        *((past, True) for past in ("PFPFP", "PEPFP", "FPFPF", "PFPPPPFP")),
    ],
)
def test_what_counts_as_flaky(past, is_flaky):
    words = {"P": "pass", "F": "fail", "E": "error"}
    assert bool(as_flaky("a", [CaseRecord("", words[letter], None, False, "", "") for letter in past])) is is_flaky


def test_a_flaky_case_can_regress():
    past = [
        CaseRecord(str(n), {"P": "pass", "F": "fail"}[letter], None, False, "", "") for n, letter in enumerate("PFPFFF")
    ]
    assert as_regressed("a", past[:-1], is_flaky=True) is None
    assert as_regressed("a", past, is_flaky=True).since == "3"
