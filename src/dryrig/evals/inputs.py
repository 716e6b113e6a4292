"""Hashes of all that decides what a model is shown in a case. Its checks and thresholds are not among them."""

from __future__ import annotations

import fnmatch
import hashlib
import json
import os
import re
import stat
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from dryrig.agents.sources import is_remote
from dryrig.cases.case import Case
from dryrig.cases.finding import LOCK_NAME, is_named_as_cases
from dryrig.cases.targets import located
from dryrig.checks.embedding import model_name
from dryrig.checks.graded import Similar, graded_among
from dryrig.core.config import Config
from dryrig.core.documents import display_path
from dryrig.core.errors import InvalidInput
from dryrig.engine.trial import folder_of
from dryrig.evals.models import Models
from dryrig.process.trees import MAX_ENTRIES

PROMPTS = "prompts"
# These differ from one checkout to the next, or are dryrig's own.
_NOT_WATCHED = re.compile(
    r"\.git|\.dryrig|node_modules|__pycache__|\.(pytest|mypy|ruff|import_linter)_cache|\.hypothesis|\.DS_Store"
    rf"|dryrig\.toml|\.?{re.escape(LOCK_NAME)}.*|harness-[a-z]+-\d{{8}}T.*"
)
_NEVER_SHOWN = ("timeout", "keep")
_FOLDER_ARGUMENTS = ("plugin", "plugin_dir", "skills", "cwd")
# In JSON text. What it captures may go on past the path, which may have spaces in it.
_BESIDE_THE_CASE = re.compile(r"""(?:(\{here\})(?:\\"|')?|(?<![\w./}])\.)/(?=([^"'\\;|&<>()]{1,500}))""")
_LONGEST_TEXT = 8 * 2**20

Listing = dict[str, str]


@dataclass
class Inputs:
    """`models` holds those that are known. Each of `folders` has the folder, and the hash of each file in it."""

    models: dict[str, str] = field(default_factory=dict)
    settings: dict[str, str] = field(default_factory=dict)
    folders: dict[str, tuple[Path, Listing]] = field(default_factory=dict)

    @property
    def digest(self) -> str:
        return digest([self.models, self.settings, {name: files for name, (_, files) in self.folders.items()}])


def digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True, default=repr).encode()).hexdigest()[:16]


class InputReader:
    def __init__(self, config: Config, models: Models, lock: Path) -> None:
        self._config, self._models, self._lock = config, models, os.path.realpath(lock)
        self._listings: dict[Path, Listing] = {}

    def read(self, case: Case) -> Inputs:
        inputs, experiment = Inputs(), case.experiment
        if case.judged and self._models.judge_name:
            inputs.models["judge model"] = self._models.judge_name
        if any(isinstance(check, Similar) for check in graded_among(case.every_check)):
            inputs.models["semantic model"] = model_name(self._config)
        if case.turn:
            inputs.settings["input"] = digest([case.written["input"], case.after])
            # The rest of a fixture's fingerprint stands for the settings that shape its request and read its response.
            if shaping := case.input_fingerprint.partition("+")[2]:
                inputs.settings["[pipeline]"] = shaping
        elif not experiment:
            self._add(case, case.kind, case.written[case.kind], inputs)
        for arm, setup in experiment.setups.items() if experiment else ():
            if name := self._models.name_for(setup):
                inputs.models[f"model of {arm}" if arm else "model"] = name
            self._add(case, f"{case.kind}.arms.{arm}" if arm else case.kind, setup.written, inputs)
        if experiment and experiment.cells:
            inputs.settings[PROMPTS] = digest(sorted({cell.prompt for cell in experiment.cells}))
            inputs.settings |= {"arms": digest(sorted(experiment.setups))} if case.kind == "ab" else {}
            if experiment.stop_at_selection:
                inputs.settings[f"{case.kind}.stop_at_selection"] = digest(sorted(experiment.skills))
        return inputs

    def _add(self, case: Case, prefix: str, written: dict[str, Any], inputs: Inputs) -> None:
        here, own_file = folder_of(case), os.path.abspath(case.document.file)

        def watch(label: str, folder: Path) -> None:
            files = {name: one for name, one in self._listing(folder).items() if f"{folder}/{name}" != own_file}
            inputs.folders[label] = folder, files

        for key, value in written.items():
            if key == "files" and isinstance(value, dict):
                inputs.settings |= {f"{prefix}.files: {name}": digest(content) for name, content in value.items()}
            elif key not in _NEVER_SHOWN:
                inputs.settings[f"{prefix}.{key}"] = digest(value)
            for index, source in enumerate(_listed(value) if key in _FOLDER_ARGUMENTS else ()):
                if isinstance(source, str) and not is_remote(source):
                    watch(f"{prefix}.{key}[{index}]", located(source.replace("{here}", str(here)), here))
        scripts = {}
        for name, by_here in _paths_in([value for key, value in written.items() if key not in _FOLDER_ARGUMENTS]):
            if os.path.isfile(here / name):
                scripts[os.path.normpath(name)] = _hashed(here / name)
            elif by_here and os.path.isdir(here / name):
                watch(f"{prefix} folder {name}", Path(os.path.normpath(here / name)))
        if scripts:
            inputs.folders[f"{prefix} scripts"] = here, scripts

    def _listing(self, folder: Path) -> Listing:
        if folder not in self._listings:
            self._listings[folder] = {_as_text(name): _hashed(folder / name) for name in sorted(self._files_in(folder))}
        return self._listings[folder]

    def _files_in(self, root: Path) -> Iterator[str]:
        seen, visited = 0, set()
        for folder, folders, names in os.walk(root, followlinks=True):
            if (real := os.path.realpath(folder)) in visited or "pyvenv.cfg" in names:
                folders.clear()
                continue
            visited.add(real)
            if (seen := seen + len(folders) + len(names)) > MAX_ENTRIES:
                raise InvalidInput(f"{display_path(root)} holds more than the limit of {MAX_ENTRIES:,} files")
            start = "" if folder == str(root) else f"{os.path.relpath(folder, root)}/"
            folders[:] = sorted(name for name in folders if self._is_watched(start, name))
            watched = (name for name in names if self._is_watched(start, name) and not is_named_as_cases(name))
            yield from (start + name for name in watched if os.path.join(real, name) != self._lock)

    def _is_watched(self, start: str, name: str) -> bool:
        ignored = (pattern.rstrip("/") for pattern in self._config.settings.eval.lock_ignore)
        return not _NOT_WATCHED.fullmatch(name) and not any(fnmatch.fnmatchcase(start + name, one) for one in ignored)


def _paths_in(arguments: list[Any]) -> list[tuple[str, bool]]:
    """What may be paths beside the case file, in settings, servers and the like; and whether `{here}` starts each."""
    found = set()
    for start, rest in _BESIDE_THE_CASE.findall(json.dumps(arguments, ensure_ascii=False, default=repr)):
        ends = (end.start() for end in re.finditer(r"[\s:,]|$", rest))
        found |= {(rest[:end], bool(start)) for end in ends if end}
    return sorted(found)


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _as_text(name: str) -> str:
    """JSON cannot hold a name that is not UTF-8."""
    return os.fsencode(name).decode(errors="backslashreplace")


def _hashed(path: Path) -> str:
    """With `+x` for an executable, since a hook that loses that bit no longer runs."""
    try:
        status = path.stat()
        if not stat.S_ISREG(status.st_mode):
            return "not a file"
        with path.open("rb") as content:
            if status.st_size > _LONGEST_TEXT:
                hashed = hashlib.file_digest(content, "sha256")
            else:
                hashed = hashlib.sha256(_as_committed(content.read(), path))
        return hashed.hexdigest()[:16] + ("+x" if status.st_mode & stat.S_IXUSR else "")
    except OSError:
        return "unreadable"


def _as_committed(content: bytes, path: Path) -> bytes:
    """A checkout may turn line endings into CRLF. That changes nothing, except that it breaks a script."""
    is_script = content.startswith(b"#!") or path.suffix in (".sh", ".bash", ".zsh")
    return content if is_script or b"\0" in content else content.replace(b"\r\n", b"\n")
