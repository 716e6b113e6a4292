"""What agent frameworks send. The bodies in streams/ came from their own servers, driven by a scripted model."""

import json

import pytest

from support.responses import (
    ADA,
    BO,
    EXPECTED,
    agui_call,
    body_of,
    card,
    claude,
    function,
    lines,
    message,
    output,
    read,
    run,
    snapshot,
    sse,
    text,
    tool,
    typed,
)


def task(state, **rest):
    return {"contextId": "c", "status": {"state": state, "message": {"parts": [{"text": "boom"}]}}, **rest}


def rpc(**rest):
    return {"jsonrpc": "2.0", "id": 1, **rest}


@pytest.mark.parametrize("name", sorted(EXPECTED.keys() - {"aisdk-text.hello"}))
def test_a_captured_body_is_an_error_only_if_the_run_failed(name):
    error = read(body_of(name)).error
    assert EXPECTED[name]["error"] in error if "error" in EXPECTED[name] else error is None


@pytest.mark.parametrize(
    "body",
    [
        {"messages": [], "__error__": "boom"},
        *(rpc(result=task(state)) for state in ("failed", "rejected", "canceled", "TASK_STATE_CANCELED")),
        task("failed", kind="task"),
        {"task": {"status": task("TASK_STATE_REJECTED")["status"]}},
        sse(rpc(result=task("working")), rpc(result={"statusUpdate": task("TASK_STATE_FAILED")})),
        sse(("update", rpc(result=task("failed")))),
        rpc(error={"code": -32603, "message": "boom"}),
        [rpc(result={}), rpc(error={"code": -32603, "message": "boom"})],
        rpc(result={"isError": True, "content": [{"type": "text", "text": "boom"}]}),
        {"data": {"ask": None}, "errors": [{"message": "boom"}]},
        [{"data": None, "errors": [{"message": "boom"}]}],
        [{"author": "a", "invocationId": "e", "errorCode": "X", "errorMessage": "boom"}],
        lines({"text": "Hi"}, {"author": "a", "error_code": "X", "error_message": "boom"}),
        {"promptFeedback": {"blockReason": "boom"}},
        {"errorMessage": "boom", "errorType": "Error"},
        {"statusCode": 500, "body": "boom"},
        {"statusCode": 200, "body": json.dumps({"error": "boom"})},
        {"code": 500, "message": "boom"},
        {"code": 1001, "msg": "boom", "data": None},
        {"errcode": 40001, "errmsg": "boom"},
        {"ok": False, "description": "boom"},
        {"status": "ERROR", "message": "boom"},
        {"status": "fail", "data": {"query": "boom"}},
        {"status": "timeout", "message": "boom"},
        {"detail": "boom"},
        {"errors": {"query": ["boom"]}},
        {"data": {"status": "failed", "error": "boom"}},
        {"result": {"__error__": {"message": "boom"}}},
        sse({"event": "RunError", "content": "boom"}),
        typed("result", subtype="success", is_error=True, result="boom"),
        lines({"text": "Hi"}, typed("result", is_error=True, result="boom")),
        {"isError": True, "content": [typed("text", text="boom")]},
        sse({"text": "Hi"}, {"modelStreamErrorException": {"message": "boom"}}),
        sse(("token", "Hi"), ("throttlingException", {"message": "boom"})),
        sse(("token", "Hi"), ("done", {"status": "cancelled", "reason": "boom"})),
        {"Success": False, "Message": "boom"},
        {"IsSuccess": False, "ErrorMessage": "boom"},
        {"Status": "Failed", "Message": "boom"},
        {"status": "cancelled", "reason": "boom"},
        {"text": "", "finish_reason": "content_filter", "reason": "boom"},
    ],
)
def test_a_failure_sent_with_status_200_is_an_error(body):
    assert "boom" in read(body).error


@pytest.mark.parametrize(
    "body",
    [
        {"text": "Hi", "finishReason": "error"},
        sse(("token", "Hi"), ("done", {"finish_reason": "error"})),
        sse(typed("content-delta", text="Hi"), typed("message-end", delta={"finish_reason": "ERROR"})),
        lines({"text": "Hi"}, {"messageStop": {"stopReason": "malformed_model_output"}}),
        *({"candidates": [{"finishReason": reason}]} for reason in ("MALFORMED_FUNCTION_CALL", "SAFETY", "RECITATION")),
        sse({"candidates": [{"finishReason": "SAFETY", "content": {"role": "model"}}]}),
    ],
)
def test_a_model_that_stops_on_a_failure_is_an_error(body):
    assert "stopped with the reason" in read(body).error


@pytest.mark.parametrize(
    "body",
    [
        *(rpc(result=task(state)) for state in ("completed", "input-required", "TASK_STATE_COMPLETED")),
        {"code": 0, "message": "success", "data": {"answer": "Hi", "error": None}},
        {"code": 200, "msg": "ok", "data": None},
        {"errcode": 0, "errmsg": "ok", "errorMessage": "", "errorCode": None, "ok": True},
        {"answer": "E42 means no paper.", "errorCode": "E42"},
        {"answer": "It was cancelled.", "status": "cancelled", "data": {"error": "card declined"}},
        {"result": {"order": 1, "status": {"state": "rejected"}}},
        {"data": {"payment": 1, "status": "failed"}},
        [{"host": "a", "errorCode": "E42", "error": "no paper"}],
        {"answer": "Not Found.", "code": 404},
        sse(("tool_result", {"ok": False}), ("token", "Hi")),
        *(
            {**answer, **about}
            for answer in ({"classification": {"class": "a"}}, {"answer": "No."}, {"results": [ADA]})
            for about in (
                {"ok": False, "Success": False, "error_code": "E42", "code": 415},
                {"state": "failed", "status": "fail", "errors": {"grammar": 2}, "data": {"ok": False}},
            )
        ),
        {"code": 1, "message": "success"},
        {"text": "Hi", "finish_reason": "content_filter"},
        {"candidates": [{"finishReason": "SAFETY", "content": {"parts": [{"text": "Hi"}]}}]},
        sse({"candidates": [{"content": {"parts": [{"text": "Hi"}]}}]}, {"candidates": [{"finishReason": "STOP"}]}),
        typed("result", is_error=False, result="Hi"),
    ],
)
def test_an_answer_about_a_failure_is_no_error(body):
    assert read(body).error is None


@pytest.mark.parametrize("key", ["text", "classification.class"])
def test_an_answer_under_a_name_of_its_own_is_no_error(judge, key):
    assert judge({"detail": "Saved"}, asserts={"detail": "Saved"}).outcome == "error"
    assert judge({"detail": "Saved"}, {"fields": {key: "detail"}}, asserts={"detail": "Saved"}).outcome == "pass"


@pytest.mark.parametrize(
    ("body", "why"),
    [
        (body_of("aisdk.delete"), "waiting for approval"),
        (body_of("aisdk.refund-Z9"), "gateway timed out"),
        (body_of("pai-agui.refund-Z9"), "retried"),
        (message(*tool(then=typed("tool-output-denied"))), "was denied"),
        (message(*tool(then={**output({"state": "loading"}), "preliminary": True})), "preliminary"),
        *(
            (message(*tool(then=output(said))), "failed")
            for said in ({"error": "no"}, {"ok": False}, {"isError": True})
        ),
        (run(*agui_call(), outcome=typed("interrupt")), "waiting for approval"),
        (run(*agui_call(), typed("TOOL_CALL_RESULT", toolCallId="a", content='{"success": false}')), "failed"),
    ],
)
def test_a_call_that_did_not_succeed_is_no_card(body, why):
    answer = read(body)
    assert [card for card in answer.cards if card.template != "route"] == []
    assert answer.error is None
    assert why in answer.notes[-1]


def test_an_approved_call_and_a_look_up_of_a_failure_are_cards():
    asked, answered = tool(then=output({"status": "failed"}), n=1)
    body = message(asked, typed("tool-approval-request", toolCallId="a", approvalId="p"), answered)
    assert read(body).cards == [card("refund", {"n": 1, "status": "failed"})]


def test_reset_step_discards_only_the_parts_of_its_step():
    kept = typed("start-step"), *text("Kept."), typed("data-contact", data=ADA), typed("finish-step")
    cut_off = typed("tool-input-start", toolCallId="b", toolName="refund")
    draft = typed("start-step"), *text("Draft.")[:2], typed("data-note", id="n", data=ADA), *tool(), cut_off
    again = *text("Final.")[1:], typed("data-note", id="n", data=BO), typed("finish-step")
    answer = read(message(*kept, *draft, typed("reset-step"), *again))
    assert (answer.error, answer.text) == (None, "Kept.\nFinal.")
    assert answer.cards == [card("contact", ADA), card("note", BO)]
    assert "refund" not in answer.fields


def test_a_messages_snapshot_replaces_what_was_streamed():
    drafts = [typed("TEXT_MESSAGE_CHUNK", messageId=id, delta="Draft.") for id in ("m", "gone")]
    activity = typed("ACTIVITY_SNAPSHOT", messageId="x", activityType="contact", content=ADA)
    calls = [function("a", "refund", amount=2), function("b", "find"), function("c", "mail")]
    final = snapshot(
        {"id": "m", "role": "assistant", "content": "Final", "toolCalls": calls},
        {"id": "r", "role": "tool", "toolCallId": "b", "content": json.dumps([BO])},
        {"id": "s", "role": "tool", "toolCallId": "c", "content": "", "error": "down"},
    )
    more = typed("TEXT_MESSAGE_CHUNK", messageId="m", delta=".")
    answer = read(run(snapshot(), *drafts, activity, *agui_call(amount=1), *agui_call(id="gone"), final, more))
    assert (answer.error, answer.text) == (None, "Final.")
    assert answer.cards == [card("contact", ADA), card("refund", {"amount": 2}), card("find", BO)]


def test_a_custom_tool_call_is_a_card():
    item = typed("custom_tool_call", call_id="a", name="sql", input="DROP TABLE x")
    reply = {"object": "response", "status": "completed", "output": [item]}
    streamed = sse(claude("response.output_item.done", item=item), claude("response.completed", response=reply))
    assert read(reply).cards == read(streamed).cards == [card("sql", {"input": "DROP TABLE x"})]
