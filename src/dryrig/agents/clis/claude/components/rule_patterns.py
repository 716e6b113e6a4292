"""What the pattern of a permission rule evidently means, and why Claude Code reads it otherwise."""

import os
import re
import shlex
from typing import NamedTuple

from dryrig.agents.clis.claude.components.globs import BRACES, alternatives, escape_brackets, sample_path, with_braces
from dryrig.agents.declarations import SAMPLE, Project
from dryrig.agents.package_scripts import package_scripts, script_run_by

_OPERATOR = re.compile(r"&&|\|\||[|;]")
_CHOICES = re.compile(r"((?:[\w-]++ )*+)(?:\(([\w -]++(?:\|[\w -]++)++)\)|\{([\w-]++(?:,[\w-]++)++)\})([: ]\*)?")
_KEYWORDS = ("for", "do", "done", "while", "until", "if", "then", "elif", "else", "fi", "case", "esac", "function")
_SYSTEM_FOLDERS = (
    *("Applications", "Library", "System", "Users", "Volumes", "bin", "boot", "dev", "etc", "home", "media", "mnt"),
    *("opt", "private", "proc", "root", "run", "sbin", "srv", "sys", "tmp", "usr", "var", "workspace", "workspaces"),
)
_VARIABLE = re.compile(r"/*(?:\$\{?(\w+)\}?|%(\w+)%)(?=/|$)")
_VARIABLE_MEANINGS = {
    **dict.fromkeys(("HOME", "USERPROFILE"), "~"),
    **dict.fromkeys(("CLAUDE_PROJECT_DIR", "PWD", "workspaceFolder", "PROJECT_ROOT", "PROJECT_DIR"), ""),
}


class Meaning(NamedTuple):
    """The command, path or host that a pattern means, or "" if that cannot be told.

    If the CLI reads the pattern otherwise, `cause` says how, and `patterns` are those to write instead.
    """

    target: str
    cause: str = ""
    patterns: tuple[str, ...] = ()
    is_certain: bool = True


def command_meaning(project: Project, pattern: str) -> Meaning:
    pattern = pattern.strip()
    prefix = pattern.removesuffix(":*")

    def instead(cause: str, *patterns: str, is_certain: bool = True) -> Meaning:
        return Meaning(_sample_command(patterns[0]), cause, patterns, is_certain)

    if re.fullmatch(r"[^,]+[: ]\*(?:, ?[\w./][^,]*[: ]\*)++", pattern):
        return instead("a rule holds one pattern, and a comma is part of it", *re.split(r", ?", pattern))
    if found := re.fullmatch(r"command: ?([^*].*)", pattern):
        return instead("the pattern is compared with the command itself, which has no `command:`", found[1])
    found = _CHOICES.fullmatch(pattern)
    # Further on, braces are more likely the shell's own, as in `mkdir -p {a,b}`.
    if found and (found[2] or found[1].count(" ") < 2 or found[4]):
        choices = (found[1] + choice + (found[4] or "") for choice in re.split("[|,]", found[2] or found[3]))
        return instead("a pattern has no alternatives, so the brackets are compared as text", *choices)
    if re.search(r"^\^|\\[sb][+*]?|^git [a-z-]+\.\*|(?:\w\.\*--|\s--?[\w-]+\.\*)", pattern) and not re.search(
        "['\"]", pattern
    ):
        plain = re.sub(r"\\s[+*]?", " ", re.sub(r"^\^|\$$|\\b", "", pattern)).replace(".*", "*")
        return instead("a pattern is not a regular expression, and `*` is its only wildcard", plain, is_certain=False)
    # In `npm run test:* --watch` or `docker run image:* sh`, the colon is meant as text.
    if re.match(r"(?:[\w./-]+|git [\w -]*\w):\*.|[\w -]+:\* ?\|", pattern):
        plain = re.sub(r":\*+", " *", pattern)
        return instead("`:*` is a wildcard only at the end, so this needs a colon in the command", plain)
    if re.fullmatch(r"git push.* :\*", pattern):
        cause = "a closing `:*` stands for further words, so it misses the colon that deletes a branch"
        return instead(cause, f"{pattern}*")
    if prefix != pattern:
        if re.search(r"(?<!\\)\*", prefix):
            wide = re.sub(r":\*$", ":**", prefix) if prefix.endswith("*") else f"{prefix} *"
            return instead("before a closing `:*`, another `*` is compared as text", wide)
        if prefix.endswith(" ") or re.fullmatch(r"(?:(?:ba)?sh |python3? |node )?[\w.][^ ]*/", prefix):
            return instead("`:*` stands for a space and further words, not for the rest of a word", f"{prefix}*")
        name, scripts = script_run_by(prefix), package_scripts(project)
        longer = [script for script in scripts if script.startswith(f"{name}:")] if name else []
        if longer and name not in scripts:
            cause = f"`:*` stands for a space and further words, so it misses scripts such as {longer[0]}"
            return Meaning(prefix.removesuffix(name) + longer[0], cause, (f"{prefix}:**",), is_certain=False)
    return Meaning(_sample_command(pattern))


def _sample_command(pattern: str) -> str:
    if pattern.endswith(":*"):
        return f"{pattern[:-2]} {SAMPLE}"
    # At the end of a command, a star after a plain word stands for arguments.
    spaced = re.sub(r"(?<![^\s|;&])([\w-]++)\*++(?=$|[|;&])", r"\1 *", pattern)
    return re.sub(r"(?<!\\)\*+", SAMPLE, spaced).replace("\\*", "*")


def why_command_may_miss(command: str) -> str | None:
    """Return why a pattern may miss its own command: "" for no known cause, and None if it is not a whole command."""
    try:
        words = shlex.split(command)
    except ValueError:
        return None
    if not words or words[0] in _KEYWORDS:
        return None
    unquoted = re.sub(r"\\.|'[^']*'|\"[^\"]*\"", "", command)
    if re.search(r"[^ |]\|(?!\|)|(?<!\|)\|[^ |]", unquoted):
        return "a pipeline is compared with a space on each side of its `|`"
    if ">" in unquoted:
        return "a command is compared without its redirections"
    return (
        "a command line is split at its operators, and each part is decided alone" if _OPERATOR.search(unquoted) else ""
    )


def path_meaning(project: Project, pattern: str) -> Meaning:
    def instead(cause: str, *patterns: str, is_certain: bool = True) -> Meaning:
        return Meaning(_sample_file(patterns[0]), cause, patterns, is_certain)

    def exists(name: str) -> bool:
        return os.path.lexists(project.root / name.replace("\0", ""))

    def is_own_folder(name: str) -> bool:
        return exists(name) or (name != "tmp" and project.is_ignored(project.root / name / SAMPLE))

    if pattern.startswith("!") or re.match(r"/*[A-Za-z]:[/\\]|//[a-z]/", pattern):
        return Meaning("")
    if (bare := re.sub(r"^(?:file_path|path):", "", pattern).strip(" '\"")) != pattern.rstrip() and bare:
        return instead("the pattern is the path alone, so the text around it is compared too", bare)
    if found := _VARIABLE.match(pattern):
        cause = "no variable is expanded in a rule"
        base = _VARIABLE_MEANINGS.get(found[1] or found[2])
        if base is None:
            return Meaning("", cause)
        return instead(cause, base + (pattern[found.end() :] or "/**"))
    if BRACES.search(braced := with_braces(pattern)):
        return instead("a rule has no alternatives, in braces or otherwise", *alternatives(braced))
    if re.search(r", ?[.*~/]|, |\|", pattern) and not exists(pattern):
        parts = [part for part in re.split(r" ?[,|] ?", pattern) if part] or [SAMPLE]
        return instead("a rule holds one path, so the list is read as one name", *parts, is_certain=False)
    if pattern in (".", "./", "~", "~/"):
        return instead("this names no file, and not the files below it", f"{pattern.rstrip('/')}/**")
    if pattern.startswith(("../", "./../")):
        return Meaning(
            sample_path(pattern), "a relative pattern never matches above the project; start it with // or ~/"
        )
    first = pattern.lstrip("/").partition("/")[0]
    if pattern.startswith("//"):
        if first not in _SYSTEM_FOLDERS and first not in ("lib", "app", "data") and first and exists(first):
            cause = "a path that starts with // is absolute, and one slash stands for the project"
            return instead(cause, pattern[1:], is_certain=False)
    elif pattern.startswith("/") and first in _SYSTEM_FOLDERS and not is_own_folder(first):
        cause = "a path that starts with one slash is inside the project, and an absolute one starts with //"
        return instead(cause, f"/{pattern}", is_certain=False)
    if "[" in pattern and (escaped := escape_brackets(pattern, project.files)):
        return Meaning(escaped[1], "brackets stand for one of the characters between them", escaped[:1])
    return Meaning(_sample_file(pattern))


def _sample_file(pattern: str) -> str:
    """Return a path as a permissions table has it: absolute, from `~/`, or relative to the project."""
    path = sample_path(pattern)
    return path[1:] if path.startswith("/") else path.removeprefix("./")


def host_meaning(pattern: str) -> Meaning:
    written = pattern.removeprefix("domain:")
    hosts = [re.sub(r"(?::[\d*]+)?(?:/.*)?$", "", part.strip()) for part in re.split(r"[,|]", written)]
    url = "https://" + re.split(r"[,|]", written)[0].strip().replace(":*", ":8000").replace("*", SAMPLE)
    if hosts == [written] or not all(hosts):
        return Meaning(url)
    cause = "the pattern is compared with the host's name alone, which has no port, path, space or comma"
    return Meaning(url, cause, tuple(f"domain:{host.removeprefix('domain:')}" for host in hosts))
