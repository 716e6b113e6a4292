"""Plugins and projects to load, as tables of files."""

import io
import json
import tarfile
from pathlib import Path, PurePath

MANIFEST = ".claude-plugin/plugin.json"
HOOKS = "hooks/hooks.json"
SETTINGS = ".claude/settings.json"


def write(root, files):
    """Text and bytes are written as they are, a PurePath becomes a link, and anything else JSON."""
    root.mkdir(parents=True, exist_ok=True)
    for name, content in files.items():
        path = Path(root, name)
        path.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, PurePath):
            path.symlink_to(content)
        elif isinstance(content, bytes):
            path.write_bytes(content)
        else:
            path.write_bytes((content if isinstance(content, str) else json.dumps(content, indent=1)).encode())
    return root


def markdown(header="", description="Use it."):
    lines = [f"description: {description}" if description else "", header]
    return "---\n" + "".join(f"{line}\n" for line in lines if line) + "---\nBody.\n"


def entry(mark="x", **keys):
    return {"type": "command", "command": f"echo mark-{mark}", **keys}


def table(mark, event="SessionStart"):
    return {event: [{"hooks": [entry(mark)]}]}


def server(mark):
    return {"command": "true", "args": [mark]}


def manifest(**keys):
    return {MANIFEST: {"name": "demo", **keys}}


def with_guard(*groups):
    return {"hooks": {**table("beside"), "PreToolUse": list(groups)}}


DEFAULTS = {
    "skills/s/SKILL.md": markdown(),
    "commands/c.md": markdown(),
    "agents/a.md": markdown("name: a"),
    HOOKS: {"hooks": table("default")},
    ".mcp.json": {"mcpServers": {"default": server("default")}},
}
ELSEWHERE = {
    "one/SKILL.md": markdown("name: own name"),
    "many/y/SKILL.md": markdown("name: not-this"),
    "more/c2.md": markdown(),
    "more/deep/c3.md": markdown("name: a3"),
    "extra.json": {"hooks": table("file")},
    "servers.json": {"file": server("file")},
}
HEADERS = [
    *(
        markdown(description=text)
        for text in (
            *("a: b", "a: b\n  more", "a\n  more: x", "a\nmore", "a\n  more", "a #b", "a: b #c", '"a" b', '"a: b'),
            *("'it's: x'", "[a] b", "[a]", "[a] [b]", "{a}", "*a", "@a", "`a` b", "!a b", "&a b", "%a", "- a", "? a"),
            *(", a", "> a", "a\ndescription: b", "12", "true", '""', "a:", '"a\\qb"', '"a\nb"', '"a\n  b"', "a\tb"),
            *("a --- b", "a\n...", "a\n\tb", "|\n  a\n  b", ">\n  a\nx: a: b", "a\n<example>\nuser: hi\n</example>"),
            *("a\nx: [a,\nb]", "a\nx: [\n  a\n]", "a\nx: [\n  a\n  ]", "a\nx: {\n  a: 1\n}", "a\n[x]: c", "2024-01-01"),
            *("a\nm:\n\t- x", "a\nm:\n  k: a: b", "a\nk2: a: b", "a\nx: [a] [b]", "a\nx: [a:b, c]", "a\nx: [a?]"),
        )
    ),
    *(
        markdown(f"{key}: {value}")
        for key in ("disable-model-invocation", "user-invocable")
        for value in ("true", '"true"', "yes", "on", "1", "false", "no", "x", "")
    ),
    markdown("when_to_use: now", ""),
    markdown("Description: a", ""),
    markdown("description:\ta", ""),
    markdown("description:a", ""),
    markdown("paths: '*.py'"),
    "\ufeff" + markdown(),
    markdown(description="a: b").replace("\n", "\r\n"),
    markdown().replace("\n", "\r"),
    markdown().replace("---\n", "---  \n"),
    markdown().encode("utf-16"),
    markdown(description="é").encode("latin-1"),
    "\n" + markdown(),
    "---\ndescription: a\n",
    "---\ndescription: a---\nBody.",
    "# No header\n",
    "",
    markdown() + "x" * 2**20,
]
LINKS = {
    **{f"shared/{name}/SKILL.md": markdown() for name in ("one", "two")},
    **{f"shared/{name}.md": markdown(f"name: {name}") for name in ("agent", "command", "below/inner")},
    "skills/folder": PurePath("../shared/one"),
    "skills/file/SKILL.md": PurePath("../../shared/two/SKILL.md"),
    "skills/broken": PurePath("nowhere"),
    "agents/link.md": PurePath("../shared/agent.md"),
    "commands/link.md": PurePath("../shared/command.md"),
    "commands/folder": PurePath("../shared/below"),
}
NAMES = {
    "skills/s/SKILL.md": markdown("name: other"),
    "skills/.dot é/SKILL.md": markdown(),
    "skills/lower/skill.md": markdown(),
    "skills/flat.md": markdown(),
    "skills/group/deep/SKILL.md": markdown(),
    "skills/twice/SKILL.md": markdown(description="The skill."),
    "commands/twice.md": markdown(description="The command."),
    "commands/a/b/c.md": markdown(),
    "commands/bare.md": "No header.",
    "commands/UPPER.MD": markdown(),
    "commands/notes.txt": markdown(),
    "commands/k.x/SKILL.md": markdown(),
    "commands/k.x/beside.md": markdown(),
    "commands/k.x/below/c.md": markdown(),
    "commands/n/lower/skill.md": markdown(),
    "agents/a/b/c.md": markdown("name: nested"),
    "agents/bare.md": "No header.",
    "agents/nameless.md": markdown(),
    "agents/silent.md": markdown("name: silent", ""),
    "agents/number.md": markdown("name: 12"),
    "agents/colon.md": markdown("name: x:y"),
    "agents/first.md": markdown("name: same"),
    "agents/second.md": markdown("name: same"),
}


def headers():
    return {
        name: text
        for number, text in enumerate(HEADERS)
        for name in (f"skills/s{number}/SKILL.md", f"commands/c{number}.md", f"agents/a{number}.md")
    }


def in_project(files):
    return {f".claude/{name}": content for name, content in files.items()}


PLUGINS = {
    "no manifest": DEFAULTS,
    "paths as text": DEFAULTS
    | ELSEWHERE
    | manifest(
        skills="./many", commands="./more", agents="./more/c2.md", hooks="./extra.json", mcpServers="./servers.json"
    ),
    "paths in lists": DEFAULTS
    | ELSEWHERE
    | manifest(
        skills=["./one", "./skills/s"],
        commands=["./more/deep/c3.md", "./many", "./commands/c.md", "./commands"],
        agents=["./more/deep/c3.md"],
        hooks=["./extra.json", "./hooks/hooks.json", table("inline")],
        mcpServers=["./servers.json", {"inline": server("inline"), "copy": server("file")}],
    ),
    "objects": DEFAULTS
    | ELSEWHERE
    | manifest(
        commands={"named": {"source": "./more/c2.md", "description": "Mine."}, "typed": {"content": "Hi."}},
        hooks={**table("inline"), "Nonsense": [], "Stop": "x"},
        mcpServers={"default": server("other")},
    ),
    "empty lists": DEFAULTS | manifest(skills=[], commands=[], agents=[], hooks={"hooks": table("wrapped")}),
    "bad paths": DEFAULTS
    | ELSEWHERE
    | manifest(skills=["./one/SKILL.md", "./../x"], commands="./no", agents="./no.md", hooks="./no.json"),
    "root as skill": {"SKILL.md": markdown("name: a b"), "commands/c.md": markdown()},
    "root beside skills": DEFAULTS | {"SKILL.md": markdown()},
    "root listed": DEFAULTS | ELSEWHERE | manifest(skills="."),
    "skills as one skill": DEFAULTS | {"skills/SKILL.md": markdown(), "commands/SKILL.md": markdown()},
    "a command named skill": DEFAULTS | {"commands/skill.md": markdown(), "settings.json": {"hooks": table("root")}},
    "names": NAMES | manifest(),
    "headers": headers() | manifest(),
    "links": LINKS | manifest(),
    "descriptive slips": DEFAULTS | manifest(author="me", repository={}, homepage="x", keywords="a", extra=1),
    "byte-order marks": DEFAULTS
    | {name: "\ufeff" + json.dumps(data) for name, data in (DEFAULTS | manifest()).items() if name.endswith("json")},
    "servers without wrapper": {
        ".mcp.json": {
            "good": server("a"),
            "a b.c": server("b") | {"cwd": 1},
            "other env": server("a") | {"env": {"A": "1"}},
            "empty": {"command": ""},
            "number": server("c") | {"env": {"A": 1}},
            "type": server("d") | {"type": "local"},
        }
    },
    "entries dropped": {
        HOOKS: {
            "hooks": {
                "SessionStart": [
                    {"hooks": [entry("kept", note=1), entry("a", timeout=0), entry("b", type="script")]},
                    {"matcher": 7, "hooks": [entry("c")]},
                    entry("d"),
                ],
                "PreToolUse": None,
                "pretooluse": [{"hooks": [entry()]}],
            },
            **table("outside", "Stop"),
        }
    },
    "no wrapper, no guard": DEFAULTS | {HOOKS: table("bare")},
    "no wrapper, guard": DEFAULTS | {HOOKS: table("bare", "PreToolUse")},
    "bad description": DEFAULTS | {HOOKS: {"description": 7, "hooks": table("a")}},
    "bad guard": DEFAULTS | {HOOKS: with_guard({"hooks": [entry(timeout="5")]})},
    "guard one level down": DEFAULTS | {HOOKS: {"hooks": {"hooks": table("a", "PermissionRequest")}}},
    "hooks as a list": DEFAULTS | {HOOKS: {"hooks": []}},
}

PROJECTS = {
    "names": in_project(NAMES | {"skills/SKILL.md": markdown()}),
    "headers": in_project(headers()),
    "links": in_project(LINKS),
    "settings": {
        SETTINGS: json.dumps({"hooks": table("shared"), "disabledMcpjsonServers": ["off"]}).encode("utf-16"),
        ".claude/settings.local.json": "\ufeff" + json.dumps({"hooks": {**table("local"), "Stop": [7]}, "mine": 1}),
        ".mcp.json": {"mcpServers": {"on": server("a"), "same": server("a"), "off": server("b"), "bad": {}}},
        "CLAUDE.md": "mark-root @docs/one.md `@docs/quoted.md` @missing.md",
        "CLAUDE.local.md": "mark-personal",
        "AGENTS.md": "mark-agents",
        **{
            f"docs/{a}.md": f"mark-{a} @{b}.md"
            for a, b in zip(
                ["one", "two", "three", "four", "five"], ["two", "three", "four", "five", "six"], strict=True
            )
        },
        "docs/quoted.md": "mark-quoted",
        ".claude/rules/deep/a.md": "mark-rule",
        ".claude/rules/python.md": markdown("paths: '*.py'", "") + "mark-later",
    },
    "servers without wrapper": {".mcp.json": {"bare": server("a")}, "AGENTS.md": "mark-agents"},
    "excluded instructions": {
        SETTINGS: {"claudeMdExcludes": ["**/CLAUDE.md", "AGENTS.md", "**/rules/*.md"]},
        "CLAUDE.md": "mark-root",
        "AGENTS.md": "mark-agents",
        ".claude/rules/a.md": "mark-rule",
        ".claude/rules/deep/a.md": "mark-deep",
    },
    "hooks off": {SETTINGS: {"hooks": table("a")}, ".claude/settings.local.json": {"disableAllHooks": True}},
}

# The content of a settings file, then whether the CLI drops all of it.
SETTINGS_FILES = [
    (with_guard(entry()), True),
    (table("outside", "PreToolUse"), True),
    ({"permissions": {"deny": "Bash"}}, True),
    ({"statusLine": {"command": "true"}}, True),
    ({"statusLine": {"type": "command", "command": "true", "padding": "2"}}, True),
    ({"statusLine": {"type": "command", "command": "true", "hideVimModeIndicator": "yes"}}, True),
    ({"model": 7}, True),
    ('{"model": "sonnet",}', True),
    ({**table("outside", "Stop"), "hooks": {"Stop": [7]}, "permissions": {"deny": [7]}, "env": {"A": 1}}, False),
    ("\n", False),
]

# The manifest, then a word of the error.
LSP = {"command": "true", "extensionToLanguage": {".a": "a"}}
MONITOR = {"name": "m", "command": "true", "description": "d"}
CHOICE = {"type": "string", "title": "t", "description": "d", "options": ["a", "b"]}
PLUGINS["strict entries"] = DEFAULTS | {
    MANIFEST: {
        "name": "demo",
        "lspServers": {"a": LSP | {"args": ["x"], "settings": {}, "maxRestarts": 0, "requestTimeout": 5}},
        "experimental": {"monitors": [MONITOR | {"when": "on-skill-invoke:a"}], "evals": "cases", "later": 1},
        "userConfig": {"a": CHOICE | {"default": "b"}, "b": CHOICE | {"required": True}},
    }
}
REJECTED_MANIFESTS = [
    ({"name": "demo", "lspServers": {"a": LSP | {"arg": ["x"]}}}, "did you mean 'args'"),
    ({"name": "demo", "lspServers": {"a": LSP | {"command": "a --stdio"}}}, "into `args`"),
    ({"name": "demo", "lspServers": {"a": LSP | {"extensionToLanguage": {"ts": "a"}}}}, "starts with a dot"),
    ({"name": "demo", "experimental": {"monitors": [{"name": "m"}]}}, "'command' is missing"),
    ({"name": "demo", "experimental": {"monitors": [MONITOR | {"when": "often"}]}}, "expected 'always'"),
    ({"name": "demo", "experimental": {"themes": "themes"}}, "must start with './'"),
    ({"name": "demo", "monitors": [MONITOR, MONITOR]}, "two monitors"),
    ({"name": "demo", "userConfig": {"x": CHOICE | {"default": "c"}}}, "not one of the `options`"),
    ({"name": "demo", "userConfig": {"x": CHOICE}}, "needs a `default`"),
    ({"name": "demo", "channels": [{"server": "s", "name": "n"}]}, "unknown key 'name'"),
    ({"name": "a b"}, "spaces"),
    ({"name": "a:b"}, "':'"),
    ({"nmae": "demo"}, "did you mean 'name'"),
    ({"name": "demo", "version": 1}, "version: expected text"),
    ({"name": "demo", "skills": "skills"}, "did you mean './skills'"),
    ({"name": "demo", "skills": [{"name": "x"}]}, "expected a path"),
    ({"name": "demo", "agents": "./agents/"}, "ends in .md"),
    ({"name": "demo", "commands": {"x": {"description": "d"}}}, "either `source` or `content`"),
    ({"name": "demo", "hooks": {"PreToolUse": [{"hooks": [entry(type="comand")]}]}}, "did you mean 'command'"),
    ({"name": "demo", "mcpServers": {"x": {"comand": "true"}}}, "did you mean 'command'"),
    (
        {"name": "demo", "userConfig": {"x": {"type": "string", "title": "", "description": "", "requird": True}}},
        "did you mean 'required'",
    ),
    ('{"name": "demo",\n}', "invalid JSON"),
    ('{"name": "demo"}'.encode("utf-16"), "UTF-16"),
    ([], "JSON object"),
]


def archive(*members):
    """A gzipped tar file. Each member is a name, its text, and attributes of its header."""
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w:gz") as tar:
        for name, text, attributes in members:
            info = tarfile.TarInfo(name)
            for key, value in {"size": len(text), **attributes}.items():
                setattr(info, key, value)
            tar.addfile(info, io.BytesIO(text.encode()))
    return buffer.getvalue()
