import pytest

from dryrig.core.errors import InvalidInput
from dryrig.web.access import AccessPolicy

TOKEN, GUEST = "token-0123456789abcdef", "http://localhost:3000"


@pytest.mark.parametrize(("token", "origin"), [("short", GUEST), (TOKEN, "*"), (TOKEN, "null"), (TOKEN, GUEST + "/a")])
def test_a_weak_token_or_a_loose_origin_is_rejected(token, origin):
    with pytest.raises(InvalidInput):
        AccessPolicy(token, [origin])
