"""Masks the secrets in a session, and rewrites its paths, before anything is made of it."""

from __future__ import annotations

from typing import Any

from dryrig.agents.hooks.tools import is_mcp
from dryrig.agents.recorded_session import RecordedCall, RecordedSession, calls_in, replies_in
from dryrig.cases.importer.paths import PathRewriter
from dryrig.checks.framework.base import map_leaves
from dryrig.core.placeholders import escape_placeholder
from dryrig.core.secrets.redactor import Redactor

_PATH_KEYS = ("file_path", "notebook_path", "path")
# These must agree with the case's `files`, in which `{cwd}` is not filled in.
_CONTENT_KEYS = ("content", "old_string", "new_string", "new_source")
# So much of each result that the case leaves out is searched for secrets that a later call may use.
_SEARCHED_CHARACTERS = 20_000


def anonymised(session: RecordedSession) -> RecordedSession:
    """Return the session without secrets, folders or user name. Tools' inputs have `{cwd}`, and other text `.`."""
    results = []
    for call in _calls_of(session):
        if call.status != "blocked" and not is_mcp(call.name):
            results.append(call.result[:_SEARCHED_CHARACTERS])
            call.result = ""
    paths = (call.input.get(key) for call in _calls_of(session) for key in _PATH_KEYS)
    rewriter = PathRewriter(session.cwd, [path for path in paths if isinstance(path, str)])
    session = Redactor().knowing(results).clean(session)
    rewrite = rewriter.text
    session.branch = rewrite(session.branch)
    for exchange in session.exchanges:
        for hook in exchange.hooks:
            hook.context = rewrite(hook.context)
        exchange.prompt, exchange.blocked = rewrite(exchange.prompt), exchange.blocked and rewrite(exchange.blocked)
        for reply in replies_in(exchange.replies):
            reply.text, reply.stop_blocked = rewrite(reply.text), reply.stop_blocked and rewrite(reply.stop_blocked)
        calls = calls_in(exchange.replies)
        for call in calls:
            call.result = rewrite(call.result)
            call.input = {rewrite(key): _rewrite_input(key, value, rewriter) for key, value in call.input.items()}
        for file in (*exchange.files, *(call.file for call in calls if call.file)):
            file.path, file.text = rewriter.path(file.path), file.text and rewrite(file.text)
    return session


def _calls_of(session: RecordedSession) -> list[RecordedCall]:
    return [call for exchange in session.exchanges for call in calls_in(exchange.replies)]


def _rewrite_input(key: str, value: Any, rewriter: PathRewriter) -> Any:
    def rewrite(leaf: Any) -> Any:
        if not isinstance(leaf, str):
            return leaf
        text = escape_placeholder(leaf, "cwd")
        return (
            rewriter.path(text) if key in _PATH_KEYS else rewriter.text(text, "." if key in _CONTENT_KEYS else "{cwd}")
        )

    return map_leaves(rewrite, value)
