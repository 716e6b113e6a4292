"""Telling apart the kinds of file that can be imported."""

from __future__ import annotations

import contextlib
from pathlib import Path

from dryrig.agents.registry import CLIS, profile_for
from dryrig.cases.importer.session_case import ImportedFile, ImportOptions, import_session
from dryrig.core.errors import InvalidInput, Place
from dryrig.files.documents import display_path
from dryrig.files.logs import read_log


def import_file(path: Path, options: ImportOptions) -> ImportedFile:
    """Return the case file for a record. Its content decides its kind. Raises InvalidInput if it is of none."""
    profiles = [profile for profile in map(profile_for, CLIS) if profile.sessions]
    formats = [(profile, profile.load_sessions()) for profile in profiles]
    cause = "it is empty"
    with contextlib.closing(read_log(path)) as records:
        for _, record in records:
            for profile, sessions in formats:
                if sessions.recognises(record):
                    return import_session(path, profile, options)
            cause = "no line is a message of the user or the model"
    titles = " or ".join(profile.title for profile in profiles)
    raise InvalidInput(f"not a session transcript of {titles}: {cause}", Place(display_path(path)))
