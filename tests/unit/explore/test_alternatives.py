import re

import pytest

from dryrig.explore.alternatives import alternatives


@pytest.mark.parametrize(
    ("pattern", "alone"),
    [
        (r"a\|b[|(]", []),
        ("(?i)x(a|b(c|d))|y", ["(?i)x(a|b(c|d))", "(?i)y", "(?i)x(a)", "(?i)x(b(c|d))", "(?i)x(b(c))", "(?i)x(b(d))"]),
        ("rm( -r| -f)? x", ["rm( -r) x", "rm( -f) x"]),
        ("env(?!a|b)", ["env(?=a)", "env(?=b)"]),
        ("(a|b", []),
    ],
)
def test_each_alternative_is_found(pattern, alone):
    assert [one.alone for one in alternatives(pattern)] == alone


def test_without_an_alternative_only_its_own_texts_stop_matching():
    found = [[bool(re.search(one.without, text)) for text in ("xa", "xb")] for one in alternatives("x(a|b)")]
    assert found == [[False, True], [True, False]]
