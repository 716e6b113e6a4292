"""A strict fake of the parts of Zep's v2 and v4 APIs that a replay uses. It rejects any field that Zep lacks."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Annotated, Any, Generic, Literal, TypeVar

import msgspec
from aiohttp import web
from msgspec.json import decode

from dryrig.demo.pipeline.zep_store import IngestionTask, StoredMessage, StoredThread, StoredUser, ZepStore

_T = TypeVar("_T")
_Json = dict[str, Any]
_Name = Annotated[str, msgspec.Meta(min_length=1)]
_Role = Literal["user", "assistant", "system", "function", "tool"]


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


class _Message(_Body, kw_only=True):
    content: Annotated[str, msgspec.Meta(max_length=4096)]
    name: str | None = None
    metadata: Annotated[_Json, msgspec.Meta(max_length=10)] | None = None


class _MessageV2(_Message):
    role: Literal[_Role, "norole"]
    created_at: str | None = None


class _MessageV4(_Message):
    role: _Role
    reference_time: str | None = None


class _NewMessages(_Body, Generic[_T]):
    messages: Annotated[list[_T], msgspec.Meta(min_length=1, max_length=30)]


def zep_routes(store: ZepStore, key: str) -> list[web.RouteDef]:
    """Return the routes of both API versions, which accept only `key`."""

    async def handle(request: web.Request) -> web.Response:
        try:
            if request.headers.get("Authorization") != f"Api-Key {key}":
                raise web.HTTPUnauthorized(text="unauthorized")
            body = await request.read()
            if body and request.content_type != "application/json":
                raise web.HTTPUnsupportedMediaType(text="the body must be application/json")
            return web.json_response(_respond(store, request, body))
        except web.HTTPException as failure:
            status, error = failure.status, {"message": failure.text}
        except ValueError as failure:
            status, error = 400, {"message": str(failure)}
        return web.json_response(error if request.match_info["api"] == "v2" else {"error": error}, status=status)

    return [web.route("*", "/api/{api:v2|v4}/{path:.+}", handle)]


def _respond(store: ZepStore, request: web.Request, body: bytes) -> _Json:
    """Carry out a call. v2 addresses users and threads by name, and v4 by UUID. A ValueError means status 400."""
    api, *path = request.rel_url.parts[2:]
    users = store.users.by_name if api == "v2" else store.users.by_uuid
    threads = store.threads.by_name if api == "v2" else store.threads.by_uuid
    match api, request.method, *path:
        case _, "POST", "users":
            name = decode(body, type=_NewUser).user_id
            if name in store.users.by_name:
                error = web.HTTPBadRequest if api == "v2" else web.HTTPConflict
                raise error(text="user already exists")
            if api == "v2" and not name:
                raise ValueError("user_id is required")
            return _user(store.create_user(name))
        case _, "GET", "users", key:
            return _user(_get(users, key))
        case _, "DELETE", "users" | "threads" as kind, key:
            if kind == "users":
                store.delete_user(_get(users, key))
            else:
                store.threads.remove(_get(threads, key))
            return {"message": "deleted"} if api == "v2" else {"task": _task(store.start_task(store.ingest_seconds))}
        case _, "GET", "threads", key, "context":
            return {"context": "\n".join(_get(threads, key).user.memory())}
        case _, "GET", "tasks", key:
            return _task(_get(store.tasks, key), "task_id" if api == "v2" else "uuid")

        case "v2", "POST", "threads":
            thread = decode(body, type=_NewThreadV2)
            if thread.thread_id in threads:
                raise ValueError("thread already exists")
            return _thread(store.create_thread(_get(users, thread.user_id), thread.thread_id))
        case "v2", "POST", "threads", key, "messages":
            added = store.add(_get(threads, key), _new_messages(body, _NewMessages[_MessageV2]))
            return {"message_uuids": [message.uuid for message in added], "task_id": added[0].task.uuid}
        case "v2", "GET", "threads", key, "messages":
            stored = _get(threads, key).messages
            return {"messages": _messages(stored[-_limit(request, "lastn") :]), "total_count": len(stored)}
        case "v2", "GET", "graph", "episodes", "user", key:
            return {"episodes": _messages(_get(users, key).episodes[-_limit(request, "lastn") :])}

        case "v4", "POST", "users", "lookup":
            return _user(_get(store.users.by_name, decode(body, type=_Lookup).user_id))
        case "v4", "POST", "threads", "lookup":
            return _thread(_get(store.threads.by_name, decode(body, type=_Lookup).thread_id))
        case "v4", "POST", "threads":
            return _thread(store.create_thread(_get(users, decode(body, type=_NewThreadV4).user_uuid), None))
        case "v4", "GET", "threads", key:
            return _thread(_get(threads, key))
        case "v4", "POST", "threads", key, "messages":
            added = store.add(_get(threads, key), _new_messages(body, _NewMessages[_MessageV4]))
            return {"messages": _messages(added), "task": {"uuid": added[0].task.uuid, "status": "pending"}}
        case "v4", "GET", "threads", key, "messages":
            return _page(request, _get(threads, key).messages)
        case "v4", "POST", "graphs", key, "episodes", "list":
            return _page(request, _get({user.graph_uuid: user for user in store.users}, key).episodes)
    raise web.HTTPNotFound(text="no such route")


def _get(items: Mapping[str, _T], key: str) -> _T:
    if key not in items:
        raise web.HTTPNotFound(text="not found")
    return items[key]


def _limit(request: web.Request, name: str) -> int:
    if (limit := int(request.query.get(name, 100))) < 1:
        raise ValueError(f"{name} must be a positive number")
    return limit


def _new_messages(body: bytes, kind: Any) -> Any:
    return msgspec.to_builtins(decode(body, type=kind).messages)


def _page(request: web.Request, stored: list[StoredMessage]) -> _Json:
    ordered = stored[::-1] if request.query.get("order") == "desc" else stored
    return {"items": _messages(ordered[: _limit(request, "page_size")]), "total_size": len(stored)}


def _user(user: StoredUser) -> _Json:
    return {"uuid": user.uuid, "user_id": user.name, "graph_uuid": user.graph_uuid}


def _thread(thread: StoredThread) -> _Json:
    return {"uuid": thread.uuid, "thread_id": thread.name, "user_uuid": thread.user.uuid}


def _messages(stored: list[StoredMessage]) -> list[_Json]:
    return [{**message.fields, "uuid": message.uuid, "processed": message.task.done} for message in stored]


def _task(task: IngestionTask, id_field: str = "uuid") -> _Json:
    return {id_field: task.uuid, "status": "succeeded" if task.done else "processing"}
