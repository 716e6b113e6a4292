"""The rows of a Claude Code transcript, and the branch of them that the session ended on."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct

from dryrig.core.errors import InvalidInput
from dryrig.files.logs import read_log

_CONVERSATION = ("user", "assistant", "system")
_USED_ATTACHMENTS = ("hook_success", "hook_blocking_error", "hook_stopped_continuation", "queued_command", "file")


class Block(Struct):
    """A piece of a message. Thinking and images keep only their type."""

    type: str = ""
    text: str = ""
    id: str = ""
    name: str = ""
    input: Any = None
    tool_use_id: str = ""
    content: Any = None
    is_error: bool | None = None


class Message(Struct):
    content: str | list[Block] = ""
    id: str | None = None
    model: str | None = None


class Row(Struct, rename="camel"):
    """One line of a transcript."""

    type: str
    uuid: str | None = None
    parent_uuid: str | None = None
    logical_parent_uuid: str | None = None
    subtype: str | None = None
    message: Message | None = None
    content: Any = None
    attachment: dict[str, Any] = {}
    is_sidechain: bool | None = None
    is_meta: bool | None = None
    is_compact_summary: bool | None = None
    is_api_error_message: bool | None = None
    api_error_status: int | None = None
    origin: Any = None
    tool_use_result: Any = None
    permission_decision: dict[str, Any] | None = None
    permission_mode: str | None = None
    cwd: str | None = None
    git_branch: str | None = None
    version: str | None = None

    @property
    def blocks(self) -> list[Block]:
        content = self.message.content if self.message else []
        return [Block("text", content)] if isinstance(content, str) else content

    @property
    def text(self) -> str:
        return "\n".join(block.text for block in self.blocks if block.type == "text")


def is_transcript_row(record: Mapping[str, Any]) -> bool:
    return record.get("type") in ("user", "assistant") and "message" in record


def read_rows(path: Path) -> list[Row]:
    """Return the rows that are part of a conversation, each once. Raises InvalidInput for a malformed one."""
    rows: dict[object, Row] = {}
    for place, record in read_log(path):
        if record.get("type") not in _CONVERSATION:
            attachment = record.get("attachment")
            if not isinstance(attachment, dict) or attachment.get("type") not in _USED_ATTACHMENTS:
                # It matters only as a link in the chain.
                links = {key: record.get(key) for key in ("uuid", "parentUuid", "isSidechain")}
                record = {"type": "link", **links}
            if not record.get("uuid") and record["type"] == "link":
                continue
        try:
            row = msgspec.convert(record, Row, strict=False)
        except (msgspec.ValidationError, UnicodeError) as error:
            raise InvalidInput(f"not a row of a Claude Code transcript: {error}", place) from None
        if row.message is None and row.type in ("user", "assistant"):
            raise InvalidInput(f"a row of the type {row.type} needs a `message`", place)
        rows.setdefault(row.uuid or place, row)
    return list(rows.values())


def last_branch(rows: list[Row]) -> list[Row]:
    """Return the rows that lead to the last message, across compactions, and without those that were rewound."""
    if not any(row.parent_uuid for row in rows):
        return rows
    positions = {row.uuid: position for position, row in enumerate(rows)}
    position = max((position for position, row in enumerate(rows) if row.type in _CONVERSATION), default=-1)
    kept = set()
    while position >= 0:
        kept.add(position)
        row = rows[position]
        parent = row.parent_uuid or row.logical_parent_uuid
        if parent is None and row.uuid and row.subtype != "compact_boundary":
            break
        # Some versions name a parent that they never wrote.
        position = min(positions.get(parent, position) if parent else position, position - 1)
    # The parallel calls of one message branch off, and only one of them leads on.
    messages = {_message_id(rows[position]) for position in kept} - {None}
    return [row for position, row in enumerate(rows) if position in kept or _message_id(row) in messages]


def sidechains(rows: list[Row]) -> list[list[Row]]:
    """Return the conversation of each subagent whose rows are mixed into the session's own, as in version 1."""
    chains: list[list[Row]] = []
    chain_of: dict[str | None, list[Row]] = {}
    for row in rows:
        if row.is_sidechain:
            chain = chain_of.get(row.parent_uuid) if row.parent_uuid else None
            if chain is None:
                chains.append(chain := [])
            chain.append(row)
            chain_of[row.uuid] = chain
    return chains


def _message_id(row: Row) -> str | None:
    return row.message.id if row.message and row.type == "assistant" else None
