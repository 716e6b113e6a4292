"""Skills, and a plugin's commands, which Codex turns into skills as it installs the plugin."""

from __future__ import annotations

import contextlib
import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from dryrig.agents.clis.codex.loader.files import is_installed, read_text, walk
from dryrig.agents.clis.codex.loader.manifest import manifest_file, read_manifest
from dryrig.agents.loader.folder import Folder, place_of
from dryrig.agents.loader.front_matter import MAX_CHARACTERS, as_text, flag, parse_header, repair_line
from dryrig.agents.plugin import Component
from dryrig.core.errors import InvalidInput
from dryrig.core.text import shorten
from dryrig.files.documents import display_path

SKILL_FILE = "SKILL.md"
MAX_SKILL_DEPTH = 6
MAX_NAME = 64
MAX_DESCRIPTION = 1024
# The most bytes of the skill that is made of a command, and how many of them are Codex's own wrapping.
_MAX_COMMAND, _WRAPPING = 4_000, 134
_CONTROL = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x84\x86-\x9f\ufffe\uffff]")
_LINE_BREAK = re.compile("[\x85\u2028\u2029]")
_HEADER = re.compile(r"[ \t]*---[ \t]*\n(.*?\n)??[ \t]*---[ \t]*(?:\n|\Z)", re.DOTALL)
_TEMPLATES = {
    "takes arguments": re.compile(r"\$ARGUMENTS|\$[0-9]"),
    "runs a command inline": re.compile(r"! ?`"),
    "mentions a file with @": re.compile(r"(?<!\S)@\S+"),
}


def read_skills(
    folder: Folder, homes: Iterable[Path], plugin: str | None, *, depth: int = MAX_SKILL_DEPTH
) -> list[Component]:
    skills: dict[str, Component] = {}
    for home in homes:
        for path, level in walk(folder, home, hidden=False):
            if path.name.lower() != SKILL_FILE.lower() or (plugin and not is_installed(folder, path)):
                continue
            if path.name != SKILL_FILE or level > depth:
                fix = f"rename it to {SKILL_FILE}" if level <= depth else f"move it to at most {depth} folders down"
                if not os.path.exists(path.with_name(SKILL_FILE)) or level > depth:
                    folder.warn("misplaced", "error", f"Codex does not find this skill; {fix}", path)
                continue
            try:
                skills.setdefault(os.path.realpath(path), _skill(folder, path, plugin))
            except InvalidInput as error:
                folder.warn("skill-dropped", "error", f"this skill does not load: {error.cause}", error.place or path)
    names = Counter(skill.name for skill in skills.values())
    for skill in (skill for skill in skills.values() if names[skill.name] > 1):
        message = f"another skill is called {skill.name} too, so ${skill.name} in a prompt picks neither; rename one"
        folder.warn("shadowed", "warning", message, skill.path)
    return list(skills.values())


def _skill(folder: Folder, path: Path, plugin: str | None) -> Component:
    source, body = _split(read_text(folder, path), path)
    if control := _CONTROL.search(source):
        cause = f"Codex cannot read the control character {control[0]!r} in its front matter; remove it"
        raise InvalidInput(cause, place_of(path, source.count("\n", 0, control.start()) + 2))
    source = _LINE_BREAK.sub("\n", source)
    try:
        fields = parse_header(source, display_path(path), 2, must_indent=False).data
    except InvalidInput as error:
        try:
            fields = parse_header(
                "\n".join(map(repair_line, source.split("\n"))), display_path(path), 2, must_indent=False
            ).data
        except InvalidInput:
            raise error from None
    for key, kinds in (("name", (list, dict)), ("description", (list, dict)), ("metadata", (list, str, int, float))):
        if isinstance(fields.get(key), kinds):
            fix = "use `key: value` lines below it" if key == "metadata" else "put its value in quotes"
            raise InvalidInput(f"Codex cannot read its `{key}`; {fix}", place_of(path, _line_of(key, source)))
        if len(re.findall(rf"^{key}\s*:", source, re.MULTILINE)) > 1:
            raise InvalidInput(f"it has `{key}` twice; remove one", place_of(path, _line_of(key, source)))
    name, description = (" ".join(as_text(fields.get(key)).split()) for key in ("name", "description"))
    name = name or path.parent.name
    if not description:
        raise InvalidInput("Codex needs a `description`; add one that says when to use it", place_of(path, 1))
    if len(name) > MAX_NAME:
        raise InvalidInput(f"its name is over {MAX_NAME} characters; use a shorter one", place_of(path, 1))
    owner = plugin or _enclosing_plugin(folder, path)
    skill = Component(
        name=f"{owner}:{name}" if owner else name,
        description=description,
        body=body,
        path=path,
        front_matter=fields,
        offered=_is_offered(folder, path.parent / "agents/openai.yaml"),
        scope="plugin" if plugin else "project",
    )
    _warn_about_header(folder, skill, source)
    return skill


def _enclosing_plugin(folder: Folder, path: Path) -> str | None:
    """Even a project's skill is named after a plugin in whose folder it lies."""
    for parent in (parent for parent in path.parents if parent.is_relative_to(folder.root) and manifest_file(parent)):
        with contextlib.suppress(InvalidInput):
            return read_manifest(Folder(parent)).name
    return None


def _split(text: str, path: Path) -> tuple[str, str]:
    text = text.replace("\r\n", "\n")
    found = _HEADER.match(text[: MAX_CHARACTERS + 100])
    if not found or not found[1]:
        cause = "Codex needs front matter; add a `description` between two lines of --- at the very top"
        raise InvalidInput(cause, place_of(path, 1))
    return found[1], text[found.end() :].lstrip()


def _line_of(key: str, source: str) -> int:
    found = re.search(rf"^{re.escape(key)}\s*:", source, re.MULTILINE)
    return source.count("\n", 0, found.start()) + 2 if found else 1


def _is_offered(folder: Folder, settings: Path) -> bool:
    with contextlib.suppress(InvalidInput):
        policy = parse_header(read_text(folder, settings)[:MAX_CHARACTERS], display_path(settings), 1).data.get(
            "policy"
        )
        return not isinstance(policy, dict) or policy.get("allow_implicit_invocation") is not False
    return True


def _warn_about_header(folder: Folder, skill: Component, source: str) -> None:
    fields: dict[str, Any] = skill.front_matter

    def place(key: str) -> Any:
        return place_of(skill.path, _line_of(key, source))

    if flag(fields.get("disable-model-invocation")) and skill.offered:
        message = (
            f"Codex ignores `disable-model-invocation`, so the model may start {skill.name} by itself; "
            "add agents/openai.yaml beside it, with `policy: {allow_implicit_invocation: false}`"
        )
        folder.warn("unsupported", "warning", message, place("disable-model-invocation"))
    if fields.get("hooks"):
        message = "these hooks never run: Codex reads none from front matter; move them to a hooks.json"
        folder.warn("hook-dropped", "warning", message, place("hooks"))
    if idle := [key for key in ("allowed-tools", "context", "agent", "model", "paths") if fields.get(key)]:
        folder.warn("ignored-key", "note", f"Codex ignores `{'`, `'.join(idle)}` in a skill", place(idle[0]))
    if len(skill.description) > MAX_DESCRIPTION:
        message = f"the model gets only the first {MAX_DESCRIPTION:,} characters of the description of {skill.name}"
        folder.warn("description-cut", "warning", message, place("description"))


def read_commands(folder: Folder, homes: Iterable[Path], plugin: str) -> list[Component]:
    commands: dict[Path, Component] = {}
    for path, written in _command_files(folder, homes):
        try:
            commands[path] = _command(folder, path, written, plugin)
        except InvalidInput as error:
            folder.warn(
                "command-dropped", "warning", f"Codex leaves this command out: {error.cause}", error.place or path
            )
    names = Counter(command.name for command in commands.values())
    for command in (command for command in commands.values() if names[command.name] > 1):
        message = f"Codex leaves this command out: another would be called {command.name} too; rename one"
        folder.warn("command-dropped", "warning", message, command.path)
    return [command for command in commands.values() if names[command.name] == 1]


def _command_files(folder: Folder, homes: Iterable[Path]) -> Iterator[tuple[Path, str]]:
    for home in homes:
        is_file = os.path.isfile(home)
        for path in [home] if is_file else [path for path, _ in walk(folder, home)]:
            if path.suffix == ".md" and path.stem != "README" and is_installed(folder, path):
                yield path, path.stem if is_file else "-".join(path.relative_to(home).with_suffix("").parts)


def _command(folder: Folder, path: Path, written: str, plugin: str) -> Component:
    text = read_text(folder, path).replace("\r\n", "\n")
    source, body = _split(text, path)
    try:
        fields = parse_header(source, display_path(path), 2, must_indent=False).data
    except InvalidInput as error:
        raise InvalidInput(f"{error.cause}; put values with special characters in quotes", error.place) from None
    description = as_text(fields.get("description"))
    name = re.sub("[^a-z0-9]+", "-", f"source-command-{written}".lower()).strip("-")
    fix = "move it to skills/NAME/SKILL.md, in plain words"
    if not description:
        raise InvalidInput("it has no `description`; add one", place_of(path, 1))
    for what, pattern in _TEMPLATES.items():
        if found := pattern.search(body):
            line = text.count("\n", 0, len(text) - len(body) + found.start()) + 1
            raise InvalidInput(f"it {what} ({shorten(found[0], 40)}); {fix}", place_of(path, line))
    if "{{" in body and "}}" in body:
        raise InvalidInput(f"it has a {{{{placeholder}}}}; {fix}")
    if len(name) > MAX_NAME:
        raise InvalidInput(f"as a skill its name would be over {MAX_NAME} characters; rename it")
    escapes = len(re.findall(r'["\\]', description))
    if _WRAPPING + escapes + len(f"{name}{name}{written}{description}{body.strip()}".encode()) > _MAX_COMMAND:
        raise InvalidInput(f"as a skill it would be over {_MAX_COMMAND:,} bytes; move it to skills/NAME/SKILL.md")
    return Component(name=f"{plugin}:{name}", description=description, body=body, path=path, front_matter=fields)
