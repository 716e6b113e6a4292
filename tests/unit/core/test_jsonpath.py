"""The limits of JSONPath."""

import pytest

from dryrig import InvalidInput
from dryrig.core import jsonpath as jsonpaths
from dryrig.core.value_paths import find


def test_jsonpaths_that_cannot_be_followed(monkeypatch):
    monkeypatch.setattr(jsonpaths, "MAX_MATCHES", 100)
    nested = [[[[[[[[[[[["a"]]]]]]]]]]]]
    assert len(find(nested, "$..*..*")) == 66
    with pytest.raises(InvalidInput, match="limit of 100 values"):
        find(nested, "$..*..*..*")
    for path in ("$[?search(@, '[a')]", "$[?typeof(@) == 'x' || is(@, 'str') || value(@.b) == 1 || typeof(1) == 1]"):
        with pytest.raises(InvalidInput, match=r"JSONPath|cannot be followed"):
            find(["a"], path)
    assert find(["ab", "b"], "$[?match(@, 'b')]") == find(["ab", "b"], "$[?@ =~ /b/]") == [("$[1]", "b")]
