"""A strict fake of the parts of Zep's v2 and v4 APIs that a replay uses. It rejects any field that Zep lacks."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Annotated, Any, Generic, Literal, TypeVar

import msgspec
from aiohttp import web
from aiohttp.typedefs import Handler

from dryrig.demo.pipeline.zep_store import IngestionTask, StoredMessage, StoredThread, StoredUser, ZepStore

_T = TypeVar("_T")
_Json = dict[str, Any]
_Name = Annotated[str, msgspec.Meta(min_length=1)]


class _Body(msgspec.Struct, forbid_unknown_fields=True, omit_defaults=True):
    pass


class _NewUser(_Body):
    user_id: _Name | None = None
    email: str | None = None
    first_name: str | None = None
    last_name: str | None = None
    metadata: _Json | None = None


class _NewThreadV2(_Body):
    thread_id: _Name
    user_id: _Name


class _NewThreadV4(_Body):
    user_uuid: _Name


class _Lookup(_Body):
    user_id: str = ""
    thread_id: str = ""


class _Message(_Body):
    role: Literal["user", "assistant", "system", "function", "tool", "norole"]
    content: Annotated[str, msgspec.Meta(max_length=4096)]
    name: str | None = None
    metadata: Annotated[_Json, msgspec.Meta(max_length=10)] | None = None


class _MessageV2(_Message):
    created_at: str | None = None


class _MessageV4(_Message):
    reference_time: str | None = None

    def __post_init__(self) -> None:
        if self.role == "norole":
            raise ValueError("v4 has no role norole")


class _NewMessages(_Body, Generic[_T]):
    messages: Annotated[list[_T], msgspec.Meta(min_length=1, max_length=30)]


class _ApiError(Exception):
    def __init__(self, status: int, message: str) -> None:
        self.status, self.message = status, message


@dataclass(frozen=True)
class _ApiCall:
    id: str
    query: Mapping[str, str]
    content: bytes

    def body(self, kind: type[_T]) -> _T:
        try:
            return msgspec.json.decode(self.content, type=kind)
        except ValueError as error:
            raise _ApiError(400, str(error)) from None

    def number(self, name: str, default: int) -> int:
        text = self.query.get(name, str(default))
        if not (text.isdecimal() and len(text) < 9 and int(text)):
            raise _ApiError(400, f"{name} must be a positive number")
        return int(text)


_Routes = dict[str, Callable[[_ApiCall], _Json]]


def zep_routes(store: ZepStore, key: str) -> list[web.RouteDef]:
    """Return the routes of both API versions, which accept only `key`."""

    def handler(api: str, respond: Callable[[_ApiCall], _Json]) -> Handler:
        async def handle(request: web.Request) -> web.Response:
            try:
                if request.headers.get("Authorization") != f"Api-Key {key}":
                    raise _ApiError(401, "unauthorized")
                content = await request.read()
                if content and request.content_type != "application/json":
                    raise _ApiError(415, "the body must be application/json")
                return web.json_response(respond(_ApiCall(request.match_info.get("id", ""), request.query, content)))
            except _ApiError as failure:
                error = {"message": failure.message}
                return web.json_response(error if api == "v2" else {"error": error}, status=failure.status)

        return handle

    routes = []
    for api, endpoints in (("v2", _v2_routes(store)), ("v4", _v4_routes(store))):
        for endpoint, respond in endpoints.items():
            method, path = endpoint.replace("{id}", "{id:[^/]+}").split()
            routes.append(web.route(method, f"/api/{api}/{path}", handler(api, respond)))
    return routes


def _v2_routes(store: ZepStore) -> _Routes:
    users, threads = store.users.by_name, store.threads.by_name

    def create_user(call: _ApiCall) -> _Json:
        name = call.body(_NewUser).user_id
        if name is None or name in users:
            raise _ApiError(400, "user already exists" if name else "user_id is required")
        return _user(store.create_user(name))

    def create_thread(call: _ApiCall) -> _Json:
        body = call.body(_NewThreadV2)
        if body.thread_id in threads:
            raise _ApiError(400, "thread already exists")
        return _thread(store.create_thread(_get(users, body.user_id), body.thread_id))

    def add(call: _ApiCall) -> _Json:
        stored = store.add(_get(threads, call.id), msgspec.to_builtins(call.body(_NewMessages[_MessageV2]).messages))
        return {"message_uuids": [message.uuid for message in stored], "task_id": stored[0].task.uuid}

    def messages(call: _ApiCall) -> _Json:
        stored = _get(threads, call.id).messages
        return {"messages": list(map(_message, stored[-call.number("lastn", 100) :])), "total_count": len(stored)}

    def episodes(call: _ApiCall) -> _Json:
        return {"episodes": list(map(_message, _get(users, call.id).episodes[-call.number("lastn", 100) :]))}

    def delete_thread(call: _ApiCall) -> _Json:
        store.threads.remove(_get(threads, call.id))
        return {"message": "deleted"}

    def delete_user(call: _ApiCall) -> _Json:
        store.delete_user(_get(users, call.id))
        return {"message": "deleted"}

    return {
        "POST users": create_user,
        "GET users/{id}": lambda call: _user(_get(users, call.id)),
        "DELETE users/{id}": delete_user,
        "POST threads": create_thread,
        "DELETE threads/{id}": delete_thread,
        "POST threads/{id}/messages": add,
        "GET threads/{id}/messages": messages,
        "GET threads/{id}/context": lambda call: _context(_get(threads, call.id)),
        "GET graph/episodes/user/{id}": episodes,
        "GET tasks/{id}": lambda call: _task(_get(store.tasks, call.id), "task_id"),
    }


def _v4_routes(store: ZepStore) -> _Routes:
    users, threads = store.users.by_uuid, store.threads.by_uuid

    def create_user(call: _ApiCall) -> _Json:
        name = call.body(_NewUser).user_id
        if name in store.users.by_name:
            raise _ApiError(409, "user already exists")
        return _user(store.create_user(name))

    def create_thread(call: _ApiCall) -> _Json:
        return _thread(store.create_thread(_get(users, call.body(_NewThreadV4).user_uuid), None))

    def add(call: _ApiCall) -> _Json:
        stored = store.add(_get(threads, call.id), msgspec.to_builtins(call.body(_NewMessages[_MessageV4]).messages))
        task = {"uuid": stored[0].task.uuid, "status": "pending"}
        return {"messages": [_message(message) for message in stored], "task": task}

    def page(call: _ApiCall, stored: list[StoredMessage]) -> _Json:
        ordered = stored[::-1] if call.query.get("order") == "desc" else stored
        return {"items": list(map(_message, ordered[: call.number("page_size", 100)])), "total_size": len(stored)}

    def episodes(call: _ApiCall) -> _Json:
        return page(call, _get({user.graph_uuid: user for user in store.users}, call.id).episodes)

    def delete_thread(call: _ApiCall) -> _Json:
        store.threads.remove(_get(threads, call.id))
        return {"task": _task(store.start_task(store.ingest_seconds))}

    def delete_user(call: _ApiCall) -> _Json:
        store.delete_user(_get(users, call.id))
        return {"task": _task(store.start_task(store.ingest_seconds))}

    return {
        "POST users": create_user,
        "POST users/lookup": lambda call: _user(_get(store.users.by_name, call.body(_Lookup).user_id)),
        "GET users/{id}": lambda call: _user(_get(users, call.id)),
        "DELETE users/{id}": delete_user,
        "POST threads": create_thread,
        "POST threads/lookup": lambda call: _thread(_get(store.threads.by_name, call.body(_Lookup).thread_id)),
        "GET threads/{id}": lambda call: _thread(_get(threads, call.id)),
        "DELETE threads/{id}": delete_thread,
        "POST threads/{id}/messages": add,
        "GET threads/{id}/messages": lambda call: page(call, _get(threads, call.id).messages),
        "GET threads/{id}/context": lambda call: _context(_get(threads, call.id)),
        "POST graphs/{id}/episodes/list": episodes,
        "GET tasks/{id}": lambda call: _task(_get(store.tasks, call.id)),
    }


def _get(items: Mapping[str, _T], key: str) -> _T:
    if key not in items:
        raise _ApiError(404, "not found")
    return items[key]


def _user(user: StoredUser) -> _Json:
    return {"uuid": user.uuid, "user_id": user.name, "graph_uuid": user.graph_uuid}


def _thread(thread: StoredThread) -> _Json:
    return {"uuid": thread.uuid, "thread_id": thread.name, "user_uuid": thread.user.uuid}


def _message(message: StoredMessage) -> _Json:
    return {"created_at": message.created_at, **message.fields, "uuid": message.uuid, "processed": message.task.done}


def _context(thread: StoredThread) -> _Json:
    return {"context": "\n".join(thread.user.memory())}


def _task(task: IngestionTask, id_field: str = "uuid") -> _Json:
    return {id_field: task.uuid, "status": "succeeded" if task.done else "processing"}
