"""A placeholder is filled in or refused, wherever it stands."""

from urllib.parse import parse_qs, urlsplit

import pytest

from dryrig import InvalidInput, run_pipeline
from support import dryrig, write
from support.mock_pipeline import Answer, fixture


def test_the_url_and_headers_get_the_ids_that_the_body_gets(mock, run):
    turns = fixture("t1", thread="one"), fixture("t2", thread="one"), fixture("other", thread="two")
    headers = {"X-Session": "{thread_id}", "X-Request": "r-{run_id}"}
    body = {"thread": "{thread_id}", "user": "{user_id}", "run": "{run_id}"}
    assert (
        run(*turns, url=mock.url + "/{thread_id}?u={user_id}", headers=headers, body=body, trials=2).outcome == "pass"
    )
    for call in mock.calls:
        assert call.path == f"/dispatch/{call.body['thread']}?u={call.body['user']}"
        assert (call.headers["X-Session"], call.headers["X-Request"]) == (call.body["thread"], f"r-{call.body['run']}")
    assert len({call.path for call in mock.calls}) == 4


def test_a_value_cannot_leave_its_place_in_the_url(mock, run):
    query = "../a/b?c=d&e#f %2F+{user_id}é"
    run(fixture("a", query), url=mock.url + "/{query}/x?q={query}")
    sent = urlsplit(mock.calls[0].path)
    assert sent.path.count("/") == 3
    assert sent.path.endswith("/x")
    assert parse_qs(sent.query) == {"q": [query]}


@pytest.mark.parametrize(
    ("options", "given", "cause"),
    [
        ({"url": "/{thread}"}, {}, "the URL needs a value .* did you mean 'thread_id'"),
        ({"headers": {"X": "{session}"}}, {}, "pipeline.headers needs a value"),
        ({"body": {"q": "{qeury}"}}, {}, "did you mean 'query'"),
        *(({"url": "/{query}"}, {"query": value}, "another path") for value in ("..", ".", "")),
        ({"url": "?s={session_id}"}, {"session_id": None}, "it is empty"),
        ({"headers": {"X": "{query}"}}, {"query": "a\r\nX-Admin: 1"}, "line break"),
        *(
            ({"url": f"/{form}"}, {}, "would be sent as it is")
            for form in ("{{thread_id}}", "{ thread_id }", "{input.thread_id}", "{thread-id}", "%7Bthread_id%7D", "{}")
        ),
        *(
            (options, {}, "would be sent as it is")
            for form in ("${T:-x}", "$THREAD", "$thread_id", ":threadId", "<id>", "{0}", "{thread_id:s}", "{thread_id")
            for options in ({"url": f"/{form}/x"}, {"url": f"?t={form}&u=1"}, {"headers": {"X": f"Bearer {form}"}})
        ),
        *(
            ({"url": f"/{form}"}, {}, "would be sent as it is")
            for form in (":thread_id", ":id", "[id]", "%s", "thread_id}", "{{$guid}}", "<int:id>", "%THREAD%")
        ),
        ({"headers": {"X": '{"a": "{{thread_id}}"}'}}, {}, "would be sent as it is"),
        ({"body": {"model": "${MODEL:-small}"}}, {}, "would be sent as it is"),
        ({"url": "#{thread_id}"}, {}, "only be in the path or the query"),
        ({"headers": {"X": "{{ thread_id }}"}}, {}, "would be sent as it is"),
        *(
            ({"body": {"q": [form]}}, {}, "would be sent as it is")
            for form in ("{{query}}", "{input.query}", "{ query }")
        ),
        ({"body": {"{thread_id}": 1}}, {}, "is in a key"),
    ],
)
def test_what_cannot_be_filled_in_is_not_sent(mock, monkeypatch, tmp_path, options, given, cause):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(InvalidInput, match=cause):
        run_pipeline({"query": "q", "thread_id": "t", **given}, **{**options, "url": mock.url + options.get("url", "")})
    assert not mock.calls


def test_no_input_chooses_the_host(mock, run):
    with pytest.raises(InvalidInput, match="only be in the path or the query"):
        run(fixture("a"), url=mock.url.replace("//", "//{user_id}@"))


def test_braces_that_are_no_placeholder_are_sent(mock, run):
    body = {"query": "query { ask { answer } }"}
    assert run(fixture("a"), url=mock.url + '?f={"a":1}', headers={"X": '{"a": 1}'}, body=body).outcome == "pass"
    assert (mock.calls[0].body, mock.calls[0].headers["X"]) == (body, '{"a": 1}')


def test_real_urls_and_headers_are_sent(mock, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("ODD_KEY", "a $BC {d <e>")
    path = "/models/x:generateContent/$count/$LATEST/{thread_id}:run"
    query = '?$filter=a&ids[]=1&f={}&q={job="api"}&at=10:30&:embed=y&price=$5'
    headers = {
        "X-Meta": '{"tags":{},"user":"{user_id}"}',
        "Cookie": 'prefs={"a":{}}; b=1',
        "From": "Ann <ann@a.example>",
        "X-Id": "{3F2504E0-4F89-11D3-9A0C-0305E82C3301}",
        "X-Key": "${ODD_KEY}",
    }
    run_pipeline({"query": "q", "thread_id": "t", "user_id": 7}, url=mock.url + path + query, headers=headers)
    assert (mock.calls[0].headers["X-Meta"], mock.calls[0].headers["X-Key"]) == (
        '{"tags":{},"user":"7"}',
        "a $BC {d <e>",
    )


def test_the_url_option_is_filled_in_saved_and_checked(mock, tmp_path):
    write(tmp_path, {"fixtures/a.json": fixture("a", class_expected="other")})
    url = mock.url + "/{thread_id}?u={user_id}"
    assert url in dryrig("run", "--url", url, cwd=tmp_path).stdout
    assert mock.calls[0].path.startswith("/dispatch/a-")
    for wrong in ("/{session}", "/${thread_id}"):
        done = dryrig("run", "--url", mock.url + wrong, cwd=tmp_path)
        assert done.returncode == 2
        assert wrong.strip("/{}") in done.stdout + done.stderr
    assert len(mock.calls) == 1


def test_a_key_that_comes_from_the_input_is_not_saved(mock, run, tmp_path):
    given = {"query": "q", "login": "0f3a9c1b7e5d", "options": [{"api_key": "7d2e8b4a6c1f"}]}
    mock.answers(Answer(['{"answer": "0f3a9c1b7e5d 7d2e8b4a6c1f"}']))
    run(fixture("a", input=given), headers={"Authorization": "Bearer {login}"})
    assert mock.calls[0].headers["Authorization"] == "Bearer 0f3a9c1b7e5d"
    saved = "".join(file.read_text() for file in (tmp_path / ".dryrig/runs").rglob("*.json*"))
    assert "answer" in saved
    assert "0f3a9c1b7e5d" not in saved
    assert "7d2e8b4a6c1f" not in saved
