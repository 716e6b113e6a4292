"""`SessionFile`: a conversation's transcript, at the place in a workspace where the CLI keeps it."""

from __future__ import annotations

from msgspec.structs import replace

from dryrig.agents.hooks.dialect import HookDialect
from dryrig.agents.hooks.payloads import file_name_for, state_path
from dryrig.agents.transcripts import Entry, Said, ToolResult, ToolUse, Transcript
from dryrig.sandbox.workspace import Workspace


class SessionFile:
    """The transcript of one session. Add entries through `writer`, and then call `save`."""

    def __init__(
        self, dialect: HookDialect, workspace: Workspace, session_id: str, transcript: Transcript | None
    ) -> None:
        self._workspace = workspace
        self.writer = dialect.transcript_writer(session_id, workspace.inner_project)
        transcript = transcript or Transcript()
        self.writer.start_from(replace(transcript, entries=tuple(map(self._filled, transcript.entries))))
        self._path = state_path(dialect.transcript_path, workspace, file_name_for(self.writer.session_id))
        self.inner_path = f"{workspace.inner_state}/{self._path}"

    def save(self) -> None:
        self._workspace.write_state(self._path, self.writer.content())

    def _filled(self, entry: Entry) -> Entry:
        if isinstance(entry, ToolUse):
            return replace(entry, input=self._workspace.fill(entry.input))
        if isinstance(entry, Said | ToolResult):
            return replace(entry, text=self._workspace.fill(entry.text))
        return entry
