import asyncio
import socket
import threading

import pytest
from aiohttp import web
from hypothesis import given
from hypothesis import strategies as st

from dryrig.core.errors import InvalidInput
from dryrig.http.service import ServiceError
from dryrig.pipelines.memory.zep import split_text
from support.zep import KEY, Zep

ADD, TASK, MESSAGES = "POST threads/.*/messages", "GET tasks/.*", "GET threads/.*/messages"
EPISODES = "GET graph/episodes/.*|POST graphs/.*"
HELLO = [{"role": "user", "content": "hello"}]


@pytest.fixture(params=["v2", "v4"])
def zep(request):
    with Zep(request.param).serving() as zep:
        yield zep


def converse(zep, seeds=HELLO, *, ids=("ada", "chat"), fresh=True, **options):
    """Open, seed and close. Returns what the user remembered once seeding returned, and the notes."""

    async def work(memory):
        thread = await memory.open(*ids, fresh=fresh)
        try:
            await memory.seed(thread, seeds)
            assert zep.store.threads.find(thread.thread_id).user is zep.store.users.find(thread.user_id)
            return zep.store.users.find(thread.user_id).memory(), thread.notes
        finally:
            await memory.close(thread)

    return zep.run(work, **options)


def hide_tasks(zep):
    zep.omit(ADD, "task", "task_id")


SERVERS = {
    "complete": lambda zep: None,
    "no task": hide_tasks,
    "no task route": lambda zep: zep.answer(TASK, 404),
    "no task status": lambda zep: zep.omit(TASK, "status"),
    "no task, no totals": lambda zep: (hide_tasks(zep), zep.omit(MESSAGES, "total_count", "total_size")),
    "episodes, for want of flags": lambda zep: (hide_tasks(zep), zep.omit(MESSAGES, "processed")),
    "episodes only": lambda zep: (hide_tasks(zep), zep.answer(MESSAGES, 405)),
}


@pytest.mark.parametrize("server", SERVERS)
def test_seeding_waits_for_ingestion_and_leaves_nothing(zep, server):
    SERVERS[server](zep)
    assert converse(zep) == (["hello"], [])
    assert zep.left == []


@pytest.mark.parametrize("server", ["complete", "no task", "episodes only"])
def test_ingestion_that_never_ends_is_an_error(zep, server):
    SERVERS[server](zep)
    zep.store.ingest_seconds = 3600
    with pytest.raises(ServiceError, match=r"did not finish within 0\.1 s"):
        converse(zep, wait_seconds=0.1)
    assert zep.left == []


@pytest.mark.parametrize("status", ["failed", "partial", "canceled"])
def test_ingestion_that_goes_wrong_is_an_error(zep, status):
    zep.answer(TASK, 200, {"status": status, "error": {"message": "extraction broke"}})
    with pytest.raises(ServiceError, match=f"{status}: extraction broke"):
        converse(zep)
    assert zep.left == []


def test_messages_that_never_show_up_are_an_error(zep):
    zep.answer(ADD, 200)
    with pytest.raises(ServiceError, match="lists 0 of 1 messages"):
        converse(zep, wait_seconds=0.1)


def test_a_server_with_no_sign_of_progress_gets_a_note(zep):
    hide_tasks(zep)
    zep.answer(f"{MESSAGES}|{EPISODES}", 404)
    assert "not waited for" in converse(zep)[1][0]


@pytest.mark.parametrize("server", ["complete", "episodes, for want of flags", "episodes only"])
def test_settling_waits_for_turns_that_the_pipeline_stores_late(zep, server):
    SERVERS[server](zep)

    async def work(memory):
        thread = await memory.open("ada", "chat", fresh=True)
        await memory.seed(thread, HELLO)
        stored = zep.store.threads.find(thread.thread_id)
        for turn in ("first", "second"):
            asyncio.get_running_loop().call_later(0.03, zep.store.add, stored, [{"role": "user", "content": turn}])
            await memory.settle(thread)
            assert stored.user.memory()[-1] == turn
        return thread.notes

    assert zep.run(work, appear_seconds=20) == []


def test_settling_says_when_the_pipeline_stored_nothing(zep):
    async def work(memory):
        thread = await memory.open("ada", "chat", fresh=True)
        await memory.settle(thread)
        return thread.notes

    assert "stored nothing" in zep.run(work, appear_seconds=0.05)[0]


def test_many_and_long_messages_arrive_whole_and_in_order(zep):
    texts = [*(f"message {number}" for number in range(60)), "wörd " * 2000]
    remembered, notes = converse(zep, [{"role": "user", "content": text} for text in texts])
    assert "".join(remembered) == "".join(texts)
    assert [len(seen.body["messages"]) for seen in zep.calls(ADD)] == [30, 30, 3]
    assert "in pieces" in notes[0]


@given(st.lists(st.tuples(st.sampled_from(["a", " ", "\n", ". ", "🚀"]), st.integers(0, 5000)), max_size=6))
def test_splitting_loses_nothing(runs):
    text = "".join(piece * times for piece, times in runs)
    pieces = list(split_text(text))
    assert "".join(pieces) == text
    assert max(map(len, pieces)) <= 4096
    assert (len(pieces) == 1) == (len(text) <= 4096)


def test_ids_are_escaped_in_paths(zep):
    zep.store.create_user("a")
    SERVERS["episodes only"](zep)
    assert converse(zep, ids=("a?b/../c #%41 é", "x/y?z{}"))[0] == ["hello"]
    assert zep.left == ["a"]


@pytest.mark.parametrize("name", ["", ".", ".."])
def test_ids_that_no_path_can_hold_are_rejected_before_any_call(zep, name):
    with pytest.raises(InvalidInput, match="cannot be the id"):
        converse(zep, ids=("ada", name))
    assert zep.seen == []


@pytest.mark.parametrize("ending", ["/", "/api", "/api/{}", "/api/{}/"])
def test_the_url_may_end_in_the_api_path(zep, ending):
    assert converse(zep, url=zep.url + ending.format(zep.api))[0] == ["hello"]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"api": "v3"}, "api: unknown value 'v3'"),
        ({"api": "v2", "url": "http://127.0.0.1:1/api/v4"}, 'ends in /api/v4, but api is "v2"'),
        ({"url": "127.0.0.1:1"}, "the memory url is not valid"),
        ({"url": "http://me:secret@127.0.0.1:1"}, "holds a user or password"),
        ({"url": "http://127.0.0.1:1/?key=1"}, "must not have a query"),
        ({"key": "two\nlines"}, "HTTP header"),
    ],
)
def test_bad_settings_are_rejected(zep, options, cause):
    with pytest.raises(InvalidInput, match=cause):
        converse(zep, **options)


def test_what_was_there_before_is_kept(zep):
    user = zep.store.create_user("ada")
    old = zep.store.create_thread(user, "old")
    for thread_id in ("old", "new", *([old.uuid] if zep.api == "v4" else [])):
        converse(zep, ids=("ada", thread_id), fresh=False)
        assert zep.left == ["ada", "old"]
    assert len(old.messages) == len(user.episodes) - 1


def test_a_fresh_user_who_exists_is_an_error_and_is_kept(zep):
    zep.store.create_user("ada")
    with pytest.raises(ServiceError, match="already exists"):
        converse(zep)
    assert zep.left == ["ada"]


def test_a_shared_user_lasts_until_the_last_conversation_closes(zep):
    async def work(memory):
        first, second = await asyncio.gather(*(memory.open("ada", name, fresh=False) for name in ("one", "two")))
        await memory.close(first)
        await memory.close(first)
        await memory.seed(second, HELLO)
        await memory.close(second)

    zep.run(work)
    assert zep.left == []


@pytest.mark.parametrize("call", ["POST threads", ADD])
def test_a_write_that_fails_is_not_sent_again_and_is_cleaned_up(zep, call):
    zep.answer(call, 503, {"message": "down"})
    with pytest.raises(ServiceError, match="503: down") as caught:
        converse(zep)
    assert (caught.value.status, len(zep.calls(call)), zep.left) == (503, 1, [])


@pytest.mark.parametrize("call", ["POST users", "POST threads", ADD, TASK, "DELETE threads/.*"])
def test_cancelling_during_any_call_leaves_nothing(zep, call):
    arrived, cancelled = threading.Event(), threading.Event()

    async def hold(serve):
        response = await serve()
        arrived.set()
        await asyncio.to_thread(cancelled.wait, 20)
        return response

    async def conversation(memory):
        thread = await memory.open("ada", "chat", fresh=True)
        try:
            await memory.seed(thread, HELLO)
        finally:
            await memory.close(thread)

    async def work(memory):
        task = asyncio.create_task(conversation(memory))
        assert await asyncio.to_thread(arrived.wait, 20)
        task.cancel()
        cancelled.set()
        await asyncio.wait([task])
        return task.cancelled()

    zep.intercept(call, hold, times=1)
    assert zep.run(work)
    assert zep.left == []


def test_a_delete_that_fails_names_what_is_left_and_stops_no_other(zep):
    zep.answer("DELETE threads/.*", 403)
    with pytest.raises(ServiceError, match=r"threads/\S+ may be left"):
        converse(zep)
    assert zep.left == []


def test_rate_limits_and_failed_reads_are_retried(zep):
    zep.answer(ADD, 429, headers={"Retry-After": "0"}, times=1)
    zep.answer(TASK, 502, times=1)
    assert converse(zep)[0] == ["hello"]


@pytest.mark.parametrize("wait", ["3600", "inf", "Fri, 01 Jan 2100 00:00:00 GMT"])
def test_a_wait_beyond_the_bound_is_rejected_at_once(zep, wait):
    zep.answer("POST users", 429, headers={"Retry-After": wait})
    with pytest.raises(ServiceError, match="longer than max_retry_wait, 60 s") as caught:
        converse(zep)
    assert (caught.value.status, len(zep.seen)) == (429, 1)


def test_endless_rate_limiting_ends(zep):
    zep.answer("POST users", 429, headers={"Retry-After": "soon"})
    with pytest.raises(ServiceError, match="429"):
        converse(zep, max_retry_wait=0.3)


def test_an_error_has_the_status_but_never_the_key(zep):
    zep.answer("POST users", 401, {"error": {"message": f"bad key {KEY}"}})
    with pytest.raises(ServiceError, match=rf"bad key \*{{{len(KEY)}}}$") as caught:
        converse(zep)
    assert caught.value.status == 401


def test_one_connection_serves_every_call(zep):
    converse(zep)
    assert len(zep.seen) > 4
    assert len({seen.peer for seen in zep.seen}) == 1


def test_a_cancelled_call_is_not_sent_again(zep):
    async def work(memory):
        thread = await memory.open("ada", "chat", fresh=True)
        seeding = asyncio.create_task(memory.seed(thread, HELLO))
        while not zep.calls(ADD):
            await asyncio.sleep(0.005)
        seeding.cancel()
        await asyncio.sleep(0.3)

    zep.answer(ADD, 429)
    zep.run(work)
    assert len(zep.calls(ADD)) == 1


def test_a_url_need_not_be_ascii(zep):
    zep.answer(".*", 403)
    with pytest.raises(ServiceError, match="POST /%C3%A9/api/"):
        converse(zep, url=f"{zep.url}/é")


def test_a_redirect_is_not_followed(zep):
    zep.answer("POST users", 307, headers={"Location": f"{zep.url}/elsewhere"})
    with pytest.raises(ServiceError, match="307"):
        converse(zep)
    assert len(zep.seen) == 1


def test_a_web_page_is_not_taken_for_zep(zep):
    async def page(_serve):
        return web.Response(text="<html>Sign in</html>")

    zep.intercept(".*", page)
    with pytest.raises(ServiceError, match="did not answer with JSON"):
        converse(zep)


def test_a_silent_or_absent_server_is_an_error(zep):
    zep.intercept(".*", lambda _serve: asyncio.Event().wait())
    with pytest.raises(ServiceError, match="did not answer"):
        converse(zep, timeout=0.05)
    with socket.socket() as unlistening:
        unlistening.bind(("127.0.0.1", 0))
        with pytest.raises(ServiceError, match="could not reach"):
            converse(zep, url=f"http://127.0.0.1:{unlistening.getsockname()[1]}")
