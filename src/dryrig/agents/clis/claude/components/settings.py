"""A project's settings files as the audit sees them: those that load, and what the others would have declared."""

import contextlib
from collections.abc import Iterator

from dryrig.agents.declarations import Project
from dryrig.agents.loader.folder import place_of
from dryrig.core.diagnostics import Diagnostic
from dryrig.core.errors import InvalidInput
from dryrig.files.documents import Document, parse_json, read_text
from dryrig.rules import plugins


def loaded_settings(project: Project) -> Iterator[Document]:
    """Yield the settings files that Claude Code uses, the one that wins last."""
    for path in project.existing(*project.layout.settings_files) if project.plugin.settings else ():
        if place_of(path).file not in _voided(project):
            with contextlib.suppress(InvalidInput):
                yield project.read_object(path, project.layout.settings_decoding)


def voided_settings(project: Project) -> Iterator[tuple[Document, Diagnostic]]:
    """Yield each settings file that Claude Code drops, as far as it can be read, with the cause."""
    for path in project.existing(*project.layout.settings_files):
        if cause := _voided(project).get(file := place_of(path).file):
            try:
                document = parse_json(read_text(path), file)
            except InvalidInput:
                document = None
            yield document if document and isinstance(document.data, dict) else Document(file, {}, dict), cause


def _voided(project: Project) -> dict[str, Diagnostic]:
    return {found.file: found for found in project.plugin.diagnostics if found.code == plugins.SETTINGS_VOID.code}
