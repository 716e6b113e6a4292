import struct

import pytest
from hypothesis import given
from hypothesis import strategies as st

from dryrig import checks
from dryrig.checks.framework.base import parse_check
from dryrig.core.endpoints import parse_endpoint
from dryrig.core.errors import InvalidInput
from dryrig.core.events import Egress
from dryrig.core.trace import Trace
from dryrig.sandbox.egress.dns import parse_query
from dryrig.sandbox.egress.packets import parse_packet
from dryrig.sandbox.egress.rules import is_listed, may_lead_to, validate_egress

LABELS = st.lists(st.from_regex(r"[a-z][a-z0-9-]{0,20}", fullmatch=True), min_size=1, max_size=4)


def query(*labels, kind=1):
    name = b"".join(bytes([len(label)]) + label for label in labels)
    return struct.pack("!6H", 7, 0x100, 1, 0, 0, 0) + name + struct.pack("!BHH", 0, kind, 1)


@pytest.mark.parametrize(
    ("egress", "cause"),
    [
        ("allow", 'must be "deny", "record" or a list'),
        ("api.test:443", "or a list"),
        (True, "or a list"),
        (["api.test"], "needs one port"),
        (["api.test:*"], "needs one port"),
        (["10.*:443"], "only host names"),
        (["https://api.test"], "is not host:port"),
        (["api.test:65536"], "is not host:port"),
        (["api.test:0"], "is not host:port"),
        (["::1:80"], "is not host:port"),
        ([443], "is not host:port"),
        ([f"{n}.test:1" for n in range(101)], "limit of 100"),
    ],
)
def test_a_wrong_argument_is_explained(egress, cause):
    with pytest.raises(InvalidInput, match=cause) as caught:
        validate_egress(egress, "auto")
    assert caught.value.path[0] == "egress"


@pytest.mark.parametrize(
    "address",
    [
        *("127.0.0.1", "10.0.0.1", "172.16.0.1", "192.168.0.1", "169.254.0.1", "100.64.0.1", "0.0.0.0", "224.0.0.1"),
        *(
            "::1",
            "::",
            "fe80::1%lo",
            "fd00::1",
            "::ffff:10.0.0.1",
            "::ffff:127.0.0.1",
            "64:ff9b::a00:1",
            "2002:a00:1::",
        ),
    ],
)
def test_a_name_may_not_lead_to_an_address_that_is_not_public(address):
    assert not may_lead_to(validate_egress(["api.example:443", "*:443"], "auto"), "api.example", address, 443)


def test_where_a_name_may_lead():
    allowed = validate_egress(["api.example:443", "*.test:443", "10.0.0.1:443"], "auto")
    assert may_lead_to(allowed, "api.example", "93.184.216.34", 443)
    assert may_lead_to(allowed, "api.example", "10.0.0.1", 443)
    assert not may_lead_to(allowed, "api.example", "10.0.0.1", 80)
    assert may_lead_to(allowed, "api.test", "127.0.0.1", 443)
    assert not may_lead_to(allowed, "api.test", "169.254.0.1", 443)


@pytest.mark.parametrize("host", ["localhost", "127.0.0.1", "10.0.0.1", "::1"])
def test_a_wildcard_opens_no_address(host):
    assert not is_listed(validate_egress(["*:443"], "auto"), host, 443)


@pytest.mark.parametrize(
    ("hosts", "passes"),
    [
        (["a.api.test:443", "localhost:80", "seen.test:443"], True),
        (["*.api.test", "[::1]:*", "SEEN.test."], True),
        (["a.api.test:80", "localhost", "seen.test"], False),
        (["api.test", "localhost", "seen.test"], False),
        (["a.api.test", "localhost"], False),
        ([], False),
    ],
)
def test_egress_only_to(hosts, passes):
    events = (
        Egress(host="a.api.test", port=443, allowed=True),
        Egress(host="127.0.0.1", port=80, allowed=False),
        Egress(host="seen.test", port=None, allowed=False, protocol="dns"),
    )
    assert parse_check({"egress_only_to": hosts})(Trace(target="agent", observed=("egress",), events=events)) is passes


@pytest.mark.parametrize("hosts", ["*", ["api.test", "*:*"], "http://api.test", ""])
def test_a_check_that_is_wrong_or_could_not_fail_is_rejected(hosts):
    with pytest.raises(InvalidInput):
        checks.egress_only_to(hosts)


@given(st.text(max_size=30) | st.text("a1*.:[]-é", max_size=12))
def test_an_endpoint_is_rejected_or_reads_back_as_itself(text):
    try:
        endpoint = parse_endpoint(text)
    except InvalidInput:
        return
    assert parse_endpoint(str(endpoint)) == endpoint


@given(LABELS, st.sampled_from([1, 16, 28]))
def test_a_query_gives_its_name_and_only_one_for_an_address_gets_one(labels, kind):
    asked = query(*(label.upper().encode() for label in labels), kind=kind)
    parsed = parse_query(asked)
    assert parsed.name == ".".join(labels)
    assert parsed.answer("127.77.0.1")[12:].startswith(asked[12:])
    assert parsed.answer("127.77.0.1").endswith(bytes([127, 77, 0, 1])) == (kind == 1)


def test_a_label_cannot_pass_for_another_name():
    assert parse_query(query(b"api.test")).name == "api\\046test"


@given(st.binary(max_size=400))
def test_any_bytes_are_rejected_or_give_a_printable_name(data):
    parsed = parse_query(data)
    assert parsed is None or (parsed.name.isascii() and parsed.name.isprintable())


@given(st.sampled_from([b"", b"\x45", b"\x4f", b"\x60"]), st.binary(max_size=96))
def test_any_bytes_are_rejected_or_give_a_packet(version, data):
    packet = parse_packet(version + data)
    assert packet is None or (packet.target[1] is None) == (packet.protocol == "other")
