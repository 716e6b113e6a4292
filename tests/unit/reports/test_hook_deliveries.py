from dryrig.core.events import HookEffect, HookFiring, ModelRequest, Part, Prompt, ToolCall
from dryrig.core.trace import Trace
from dryrig.reports.hook_deliveries import find_deliveries


def trace_of(*events):
    return Trace(target="agent", observed=("hooks", "requests"), events=events)


def request(at_ms, *parts, **more):
    parts = tuple(part if isinstance(part, Part) else Part("user", part) for part in parts)
    return ModelRequest(at_ms=at_ms, parts=parts, **more)


def firing(at_ms, text):
    return HookFiring(at_ms=at_ms, event="PostToolUse", effect=HookEffect(model_text=text))


def call(at_ms):
    return ToolCall(at_ms=at_ms, id="", name="Bash", input={}, status="ok")


def requests_of(*events):
    return [delivery.request for delivery in find_deliveries(trace_of(*events)).values()]


def test_each_firing_is_delivered_where_its_own_copy_of_the_text_is_new():
    # The second request is stamped just before the firing whose text it carries, as happens across threads.
    events = (request(1, "be nice"), call(2), request(3, "be nice", "hook: be nice"), firing(4, "be nice"), call(5))
    last = request(7, "be nice", "hook: be nice", "hook: be nice")
    assert requests_of(*events, firing(6, "be nice"), last) == [2, 3]
    assert requests_of(*events, firing(6, "be nice"), request(7, "be nice", "hook: be nice")) == [2]


def test_text_that_is_not_the_hooks_is_no_delivery():
    carriers = (
        request(3, Part("user", "[echo be nice] failed", quoted=((0, 14),))),
        request(3, Part("assistant", "be nice")),
        request(3, "please be nice"),
        request(3, "be nice", kind="side"),
        request(3, "maybe nicer"),
    )
    for carrier in carriers:
        assert requests_of(Prompt(text="please be nice"), firing(2, "be nice"), carrier) == []
    (delivery,) = find_deliveries(trace_of(firing(2, "first\nsecond"), request(3, "a first b"))).values()
    assert (delivery.before, delivery.text, delivery.after, delivery.whole) == ("a ", "first", " b", False)
