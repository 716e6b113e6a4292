"""How Codex reads skills, and a plugin's commands, which it turns into skills when it installs the plugin."""

import os
import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from dryrig.agents.clis.codex.layout.manifest import is_installed
from dryrig.agents.loader.common_format import SKILL_FILE
from dryrig.agents.loader.components import ComponentFile, distinct
from dryrig.agents.loader.fields import LoadError
from dryrig.agents.loader.folder import place_in, place_of
from dryrig.agents.loader.front_matter import MAX_CHARACTERS, as_text, is_true, parse_front_matter, parse_with_repair
from dryrig.agents.loader.layout import Loader
from dryrig.agents.plugin import Component, Scope
from dryrig.core.errors import InvalidInput
from dryrig.core.patterns.lazy import lazy_pattern
from dryrig.core.text import shorten
from dryrig.files.documents import Document, display_path
from dryrig.rules import components, layout, portability, startup

SKILL_FOLDERS = (".agents/skills", ".codex/skills")
_MAX_SKILL_DEPTH = 6
_MAX_NAME = 64
_MAX_DESCRIPTION = 1024
# The size limit of the skill that is made from a command, and how many of those bytes Codex itself adds.
_MAX_COMMAND_BYTES = 4_000
_WRAPPER_BYTES = 134
_UNREADABLE_TYPES = {"name": (list, dict), "description": (list, dict), "metadata": (list, str, int, float)}
_CONTROL = lazy_pattern("[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x84\x86-\x9f\ufffe\uffff]")
_LINE_BREAK = lazy_pattern("[\x85\u2028\u2029]")
_HEADER = lazy_pattern(r"[ \t]*---[ \t]*\n(.*?\n)??[ \t]*---[ \t]*(?:\n|\Z)", re.DOTALL)
_TEMPLATES = {
    "takes arguments": lazy_pattern(r"\$ARGUMENTS|\$[0-9]"),
    "runs a command inline": lazy_pattern(r"! ?`"),
    "mentions a file with @": lazy_pattern(r"(?<!\S)@\S+"),
}


def read_skills(loader: Loader, tops: list[Path], scope: Scope, max_depth: int = _MAX_SKILL_DEPTH) -> None:
    """Add the skills at any depth below these folders."""
    skills = []
    for file in distinct(loader, (file for top in tops for file in _find_skills(loader, top, scope, max_depth))):
        try:
            skills.append(_read_skill(loader, file.path, scope))
        except InvalidInput as error:
            loader.report_error(portability.SKILL_DROPPED, "this skill does not load", error, file.path)
    for skill in _namesakes(skills):
        message = f"another skill is called {skill.name} too, so ${skill.name} in a prompt picks neither"
        loader.report(layout.SHADOWED, message, skill.path, severity="warning", fix="rename one")
    loader.plugin.skills.extend(skills)


def _namesakes(loaded: list[Component]) -> list[Component]:
    names = Counter(component.name for component in loaded)
    return [component for component in loaded if names[component.name] > 1]


def _find_skills(loader: Loader, top: Path, scope: Scope, max_depth: int) -> Iterator[ComponentFile]:
    for path in loader.walk(top, hidden=False):
        if path.name.lower() != SKILL_FILE.lower() or (scope == "plugin" and not is_installed(loader, path)):
            continue
        message = "Codex does not find this skill"
        if len(path.parent.relative_to(top).parts) > max_depth:
            loader.report(layout.MISPLACED, message, path, fix=f"move it to at most {max_depth} folders down")
        elif path.name == SKILL_FILE:
            yield ComponentFile("skill", path.parent.name, path)
        elif not os.path.exists(path.with_name(SKILL_FILE)):
            loader.report(layout.MISPLACED, message, path, fix=f"rename it to {SKILL_FILE}")


def _read_skill(loader: Loader, path: Path, scope: Scope) -> Component:
    source, body = _split(loader.read_text(path), path)
    if control := _CONTROL.search(source):
        cause = f"Codex cannot read the control character {control[0]!r} in its front matter"
        raise LoadError(cause, place_of(path, source.count("\n", 0, control.start()) + 2), fix="remove it")
    header = _parse_header(_LINE_BREAK.sub("\n", source), path)
    name, description = (" ".join(as_text(header.data.get(key)).split()) for key in ("name", "description"))
    name = name or path.parent.name
    if not description:
        raise LoadError("Codex needs a `description`", place_of(path, 1), fix="add one that says when to use it")
    if len(name) > _MAX_NAME:
        raise LoadError(f"its name is over {_MAX_NAME} characters", place_of(path, 1), fix="use a shorter one")
    owner: str | None = loader.plugin.name
    if scope == "project":
        # Codex names even a project's skill after a plugin whose folder contains it.
        parents = (parent for parent in path.parents if parent.is_relative_to(loader.root))
        owner = next(filter(None, map(loader.layout.plugin_name, parents)), None)
    skill = Component(
        name=f"{owner}:{name}" if owner else name,
        description=description,
        body=body,
        path=path,
        front_matter=header.data,
        offered=_is_offered(loader, path.parent / "agents/openai.yaml"),
        scope=scope,
    )
    _lint_front_matter(loader, skill, header)
    return skill


def _split(text: str, path: Path) -> tuple[str, str]:
    """Return the source of the front matter, and the body."""
    text = text.replace("\r\n", "\n")
    found = _HEADER.match(text[: MAX_CHARACTERS + 100])
    if not found or not found[1]:
        fix = "add a `description` between two lines of --- at the very top"
        raise LoadError("Codex needs front matter", place_of(path, 1), fix=fix)
    return found[1], text[found.end() :].lstrip()


def _parse_header(source: str, path: Path) -> Document:
    header = parse_with_repair(source, display_path(path), 2, must_indent=False)
    for key, types in _UNREADABLE_TYPES.items():
        if isinstance(header.data.get(key), types):
            fix = "use `key: value` lines below it" if key == "metadata" else "put its value in quotes"
            raise LoadError(f"Codex cannot read its `{key}`", header.place((key,)), fix=fix)
        if len(re.findall(rf"^{key}\s*:", source, re.MULTILINE)) > 1:
            raise LoadError(f"it has `{key}` twice", header.place((key,)), fix="remove one")
    return header


def _is_offered(loader: Loader, policy_file: Path) -> bool:
    try:
        text = loader.read_text(policy_file)[:MAX_CHARACTERS]
        policy = parse_front_matter(text, display_path(policy_file), 1).data.get("policy")
    except InvalidInput:
        return True
    return not isinstance(policy, dict) or policy.get("allow_implicit_invocation") is not False


def _lint_front_matter(loader: Loader, skill: Component, header: Document) -> None:
    fields = header.data
    if is_true(fields.get("disable-model-invocation")) and skill.offered:
        message = f"Codex ignores `disable-model-invocation`, so the model may start {skill.name} by itself"
        fix = "add agents/openai.yaml beside it, with `policy: {allow_implicit_invocation: false}`"
        loader.report(portability.UNSUPPORTED, message, header.place(("disable-model-invocation",)), fix=fix)
    if fields.get("hooks"):
        message, fix = "these hooks never run: Codex reads none from front matter", "move them to a hooks.json"
        loader.report(startup.HOOK_DROPPED, message, header.place(("hooks",)), severity="warning", fix=fix)
    if ignored := [key for key in ("allowed-tools", "context", "agent", "model", "paths") if fields.get(key)]:
        message = f"Codex ignores `{'`, `'.join(ignored)}` in a skill"
        loader.report(layout.IGNORED_KEY, message, header.place((ignored[0],)), severity="note")
    if len(skill.description) > _MAX_DESCRIPTION:
        message = f"the model gets only the first {_MAX_DESCRIPTION:,} characters of the description of {skill.name}"
        loader.report(components.DESCRIPTION_CUT, message, header.place(("description",)))


def read_commands(loader: Loader, tops: list[Path]) -> None:
    commands = []
    for file in distinct(loader, (file for top in tops for file in _find_commands(loader, top))):
        try:
            commands.append(_as_skill(loader, file))
        except InvalidInput as error:
            loader.report_error(portability.COMMAND_DROPPED, "Codex leaves this command out", error, file.path)
    for command in _namesakes(commands):
        message = f"Codex leaves this command out: another would be called {command.name} too"
        loader.report(portability.COMMAND_DROPPED, message, command.path, fix="rename one")
        commands.remove(command)
    loader.plugin.commands.extend(commands)


def _find_commands(loader: Loader, top: Path) -> Iterator[ComponentFile]:
    is_file = os.path.isfile(top)
    for path in [top] if is_file else loader.walk(top):
        if path.suffix == ".md" and path.stem != "README" and is_installed(loader, path):
            name = path.stem if is_file else "-".join(path.relative_to(top).with_suffix("").parts)
            yield ComponentFile("command", name, path)


def _as_skill(loader: Loader, file: ComponentFile) -> Component:
    """Return the skill that Codex makes from a command. Raises InvalidInput if it makes none."""
    path = file.path
    text = loader.read_text(path).replace("\r\n", "\n")
    source, body = _split(text, path)
    try:
        fields = parse_front_matter(source, display_path(path), 2, must_indent=False).data
    except InvalidInput as error:
        raise LoadError(error.cause, error.place, fix="put values with special characters in quotes") from None
    description = as_text(fields.get("description"))
    name = re.sub("[^a-z0-9]+", "-", f"source-command-{file.name}".lower()).strip("-")
    move = "move it to skills/NAME/SKILL.md"
    if not description:
        raise LoadError("it has no `description`", place_of(path, 1), fix="add one")
    for what, pattern in _TEMPLATES.items():
        if found := pattern.search(body):
            place = place_in(path, text, len(text) - len(body) + found.start())
            raise LoadError(f"it {what} ({shorten(found[0], 40)})", place, fix=f"{move}, in plain words")
    if "{{" in body and "}}" in body:
        raise LoadError("it has a {{placeholder}}", fix=f"{move}, in plain words")
    if len(name) > _MAX_NAME:
        raise LoadError(f"as a skill its name would be over {_MAX_NAME} characters", fix="rename it")
    escapes = len(re.findall(r'["\\]', description))
    size = _WRAPPER_BYTES + escapes + len(f"{name}{name}{file.name}{description}{body.strip()}".encode())
    if size > _MAX_COMMAND_BYTES:
        raise LoadError(f"as a skill it would be over {_MAX_COMMAND_BYTES:,} bytes", fix=move)
    full_name = f"{loader.plugin.name}:{name}"
    return Component(name=full_name, description=description, body=body, path=path, front_matter=fields)
