"""`Rewriter`, which inserts calls to runtime.sh into a script. It only inserts, and never a line break.

The script still runs in its own shell, so what fails under dash fails when it is traced.
"""

from __future__ import annotations

import hashlib
import itertools
import re
from collections.abc import Iterator

from tree_sitter import Node

from dryrig.explore.languages.shell import filters, syntax, tests, words
from dryrig.explore.languages.shell.sites import Call, Case, Leaf, Note, Probe, Site, Test
from dryrig.explore.languages.shell.syntax import Code, Command
from dryrig.explore.observation import Line

# A script that is started with an empty environment runs untraced.
_PRELUDE = (
    'command -v _dr_run >/dev/null || if [ -r "${DRYRIG_TRACE_SHELL-}" ]; then . "$DRYRIG_TRACE_SHELL"; else '
    '_dr_note() { _dr_last=$?; _dr_back; }; _dr_back() { return "$_dr_last"; }; _dr_clear() { return; }; '
    '_dr_test() { return; }; _dr_source() { _dr_file=${3-}; }; _dr_run() { shift 3; "$@"; }; '
    '_dr_ask() { shift; "$@"; }; _dr_say() { shift; "$@"; }; fi; '
)
# These act on the function or the shell that runs them, or decide nothing.
_UNWRAPPED = re.compile(
    r"[.:{}!]|\[\[|source|eval|set|shift|trap|return|break|continue|local|export|readonly|declare|typeset|unset|let|wait"
    r"|true|false|shopt|getopts|mapfile|readarray|alias|caller|time|coproc|umask|ulimit|jobs|disown|pushd|popd|pwd|kill"
)
# Their output only restates their input, so it is not worth a process.
_UNCAPTURED = re.compile(r"basename|dirname|tr|cut|sort|uniq|wc|head|tail|mktemp|realpath|readlink|cd|\[|test|read")
_SHELL_VARIABLE = re.compile(
    r"BASH\w*|FUNCNAME|IFS|LINENO|OLDPWD|OPTARG|OPTIND|\w*TYPE|PPID|PWD|RANDOM|REPLY|SECONDS|E?UID|EPOCH\w+|ZSH_\w+"
)
_VOLATILE = re.compile(r"PIPESTATUS|\$_\b")  # Any command before them changes their value.
_MAX_OPERANDS = 40


class _Anchor:
    """A place before a statement, at which a note is taken and the functions that run its commands are defined."""

    def __init__(self, site: str, note: Note, start: int, *, is_needed: bool) -> None:
        self.site, self.note, self.start, self.is_needed = site, note, start, is_needed
        self.runners: list[str] = []

    def __str__(self) -> str:
        if not (self.is_needed or self.note.probes or self.runners):
            return ""
        text = " ".join(["_dr_note", self.site, *(probe.word for probe in self.note.probes), "&& :; "])
        runners = "".join(f'_dr_{site}() {{ "$@"; }}; ' for site in self.runners)
        return f"{text}{runners}_dr_back && :; " if runners else text


class Rewriter:
    """Plans the instrumented copy of one script. `sites` has what its records refer to."""

    def __init__(self, path: str, code: Code) -> None:
        self.sites: dict[str, Site] = {}
        self._path, self._file = path, code
        self._key = hashlib.sha256(f"{path}\0{code.text}".encode(errors="replace")).hexdigest()[:10]
        self._insertions: list[tuple[Code, int, str | _Anchor]] = []
        self._calls: dict[tuple[Code, int], str] = {}
        self._functions: set[str] = set()
        self._assigned: dict[str, int] = {}
        self._traps = set(re.findall(r"\btrap +['\"]?(\w+)", code.text))
        self._add_script(code)

    @property
    def statements(self) -> frozenset[int]:
        return frozenset(site.at.number for site in self.sites.values() if isinstance(site, Note))

    def text(self) -> str:
        placed = [code.in_file(offset, text) for code, offset, item in self._insertions if (text := str(item))]
        parts, end = [], 0
        for offset, text in sorted(placed, key=lambda insertion: insertion[0]):
            parts += [self._file.text[end:offset], text]
            end = offset
        return "".join([*parts, self._file.text[end:]])

    def _add_script(self, code: Code) -> None:
        for node in syntax.descendants(code.root):
            if node.type == "function_definition":
                self._functions.update(map(code.source, node.children_by_field_name("name")))
            for name in syntax.assigned_names(code, node):
                self._assigned.setdefault(name, node.end_byte if node.type == "variable_assignment" else 0)
        if first := next((child for child in code.root.named_children if child.type != "comment"), None):
            self._insertions.append((code, first.start_byte, _PRELUDE))
            self._visit_children(code, code.root, None)

    def _add_site(self, site: Site) -> str:
        name = f"{self._key}_{len(self.sites)}"
        self.sites[name] = site
        return name

    def _at(self, code: Code, node: Node) -> Line:
        return Line(self._path, code.line(node.start_byte))

    def _anchor(self, code: Code, node: Node, *, is_needed: bool = True) -> _Anchor:
        note = Note(self._at(code, node), [], is_cleanup=syntax.function_of(code, node) in self._traps)
        start = node.end_byte - len(code.source(node).lstrip("! "))
        anchor = _Anchor(self._add_site(note), note, start, is_needed=is_needed)
        self._insertions.append((code, node.start_byte, anchor))
        return anchor

    def _visit_children(self, code: Code, node: Node, anchor: _Anchor | None) -> None:
        statements = set(syntax.statements(node))
        for child in node.named_children:
            if child not in statements:
                self._visit(code, child, anchor)
            elif not syntax.is_understood(code, child) or _VOLATILE.search(syntax.head(code, child)):
                if not child.has_error:
                    self._visit(code, child, None)
            else:
                is_part = node.type.endswith("substitution") or child in node.children_by_field_name("condition")
                is_repeat = is_part and anchor is not None and anchor.note.at == self._at(code, child)
                self._visit(code, child, self._anchor(code, child, is_needed=not is_repeat))

    def _visit(self, code: Code, node: Node, anchor: _Anchor | None) -> None:
        """Instrument a node. Without an anchor, only the statements inside it are."""
        if node.type == "ERROR" or (node.type == "command_substitution" and not syntax.is_plain(code, node)):
            return
        if anchor and syntax.is_element(node):
            self._visit_element(code, node, anchor)
            return
        if anchor and node.type in ("simple_expansion", "expansion", "regex", "extglob_pattern"):
            self._add_variables(code, node, anchor)
        elif anchor and node.type == "command_substitution":
            anchor.note.probes.extend(_redirected_paths(code, node.children_by_field_name("redirect")))
        self._visit_children(code, node, anchor)

    def _add_variables(self, code: Code, node: Node, anchor: _Anchor) -> None:
        for name in re.findall(r"(?<!\\)\$\{?#?([A-Z][A-Z0-9_]*)\b", code.source(node)):
            probe = Probe("variable", name, f'"=${{{name}+1}}"')
            is_own = self._assigned.get(name, node.end_byte) < node.end_byte or _SHELL_VARIABLE.fullmatch(name)
            if not is_own and probe not in anchor.note.probes:
                anchor.note.probes.append(probe)

    def _visit_element(self, code: Code, node: Node, anchor: _Anchor) -> None:
        """Instrument one command of a list or pipeline, which may be a compound one."""
        source, redirects = code.source(node), syntax.redirects(node)
        command = Command(code, node) if node.type == "command" else None
        arithmetic = source[2:-2] if source.startswith("((") and source.endswith("))") else ""
        probes = [*_redirected_paths(code, redirects), *_globs(code, node), *tests.number_probes(arithmetic)]
        if command and syntax.is_async(node) and not _UNWRAPPED.fullmatch(command.program):
            probes += _background(command)
        returned = _returned(command) if command else None
        end = max(part.end_byte for part in (node, *redirects))
        can_enclose = all(redirect.type != "heredoc_redirect" for redirect in redirects) and not syntax.is_async(node)
        is_first = node.start_byte == anchor.start
        is_enclosed = not is_first and can_enclose and (probes or returned or self._at(code, node) != anchor.note.at)
        if is_enclosed:
            self._insertions.append((code, node.start_byte, "{ "))
            anchor = self._anchor(code, node)
        if is_first or is_enclosed:
            anchor.note.probes.extend(probes)
            self.sites[anchor.site] = anchor.note = anchor.note._replace(arithmetic=arithmetic, returned=returned)

        if source.startswith("[[") and node.type == "test_command":
            self._add_test(code, node, anchor)
        elif node.type == "case_statement":
            self._add_case(code, node, anchor)
        elif command and command.program in (".", "source") and can_enclose:
            self._add_source(command, anchor, end)
        else:
            if command or (node.type == "test_command" and not arithmetic):
                self._add_call(command or Command(code, node), anchor)
            self._visit_children(code, node, anchor)
        if is_enclosed:
            self._insertions.append((code, end, "; }"))

    def _add_call(self, command: Command, anchor: _Anchor) -> None:
        code, node, program = command.code, command.node, command.program
        if not command.nodes or _UNWRAPPED.fullmatch(program) or command.argv[0] in self._functions:
            return
        stdin, here_word, document = command.stdin()
        # A function would keep the hook's pipes open for as long as a program runs in the background.
        if not (syntax.is_async(node) or program == "exec" or (program == "read" and stdin != "inherited")):
            here = _copy(here_word) if here_word else None
            previous = syntax.upstream(node)
            upstream = self._calls.get((code, previous.start_byte), "") if previous and stdin == "pipe" else ""
            mode = _mode(command, has_input=bool(here or upstream))
            literals = frozenset(word for word in command.argv if words.UNKNOWN not in word)
            document = command.inline_script.text if command.inline_script else document
            call = Call(self._at(code, node), mode, literals, upstream, stdin == "inherited", command.stream, document)
            site = self._add_site(call)
            if program in ("echo", "printf") and not command.redirects_stdout:
                self._calls[code, node.start_byte] = site
            anchor.runners.append(site)
            given = here if here and "f" in mode else '""'
            light = {"q": "_dr_say", "t": "_dr_ask"}.get(mode)
            prefix = f"{light} {site} " if light else f"_dr_run {site} -{mode} {given} "
            self._insertions.append((code, command.nodes[0].start_byte, prefix))
        inner = command.inline_script
        if inner and not inner.root.has_error and not syntax.is_in_backticks(code, node):
            self._add_script(inner)

    def _add_source(self, command: Command, anchor: _Anchor, end: int) -> None:
        code, node = command.code, command.node
        if len(command.nodes) < 2 or command.nodes[0].start_byte != node.start_byte or command.skipped:
            return
        path = command.nodes[1]
        if path.type != "process_substitution" and path.end_byte <= node.end_byte:
            site = self._add_site(Note(anchor.note.at, [Probe("source", "", "")]))
            self._insertions.append((code, node.start_byte, f"{{ _dr_source {site} "))
            self._visit(code, path, anchor)
            self._insertions.append((code, path.end_byte, f' && :; {command.program} "$_dr_file"'))
            self._insertions.append((code, end, "; }"))

    def _add_test(self, code: Code, node: Node, anchor: _Anchor) -> None:
        spans = syntax.test_words(code, node)
        tokens = [code.text[start:end] for start, end in spans]
        captures: list[tuple[int, int]] = []
        leaves = []
        for test in tests.split(tokens):
            left, right = len(captures), []
            captures.append(spans[test.left])
            for piece in words.split(tokens[test.right]) if test.right else ():
                right.append((piece, len(captures)))
                if piece.is_expansion:
                    captures.append((start := spans[test.right][0] + piece.start, start + len(piece.text)))
            is_reversed = words.UNKNOWN not in words.value(tokens[test.left]) and len(captures) > left + 1
            leaves.append(Leaf(test.operator, left, tuple(right), is_reversed, test.is_negated, test.connective))
        if len(captures) > _MAX_OPERANDS or not all(_can_capture(code.text[start:end]) for start, end in captures):
            self._visit_children(code, node, anchor)
            return
        site = self._add_site(Test(self._at(code, node), tuple(leaves)))
        self._insertions.append((code, node.start_byte, f"{{ _dr_clear {len(captures)} && :; "))
        for index, (start, end) in enumerate(captures):
            self._insertions += [(code, start, f"${{_dr_v{index}="), (code, end, "}")]
        self._visit_children(code, node, anchor)
        self._insertions.append((code, node.end_byte, f" && :; _dr_test {site} {len(captures)}; }}"))

    def _add_case(self, code: Code, node: Node, anchor: _Anchor) -> None:
        """Put the statement inside another `case`, whose only arm records the subject."""
        subject = node.child_by_field_name("value")
        if not subject or node.has_error or not _can_capture(code.source(subject)):
            self._visit_children(code, node, anchor)
            return
        patterns = tuple(
            (self._at(code, item), tuple(pieces))
            for item in node.named_children
            if item.type == "case_item"
            for pieces in map(words.split, syntax.case_patterns(code, item))
            if all(piece.variable for piece in pieces if piece.is_expansion)
        )
        variables = tuple(dict.fromkeys(piece.variable for _, pieces in patterns for piece in pieces if piece.variable))
        site = self._add_site(Case(self._at(code, node), patterns, variables))
        values = "".join(f' "${{{name}-}}"' for name in variables)
        self._insertions += [
            (code, node.start_byte, "{ _dr_clear 1 && :; "),
            (code, subject.start_byte, "${_dr_v0="),
            (code, subject.end_byte, f"}} in (*) _dr_test {site} 1{values} && :; case $_dr_v0"),
        ]
        self._visit_children(code, node, anchor)
        self._insertions.append((code, node.end_byte, " ;; esac; }"))


def _mode(command: Command, *, has_input: bool) -> str:
    program = command.program
    if program in ("echo", "printf", "exit"):
        return "q"
    if command.argv[0] == "exec" or (program in ("[", "test") and "2" not in command.redirected_descriptors):
        return "t"
    if found := filters.parse(program, command.arguments):
        # The last word may stand for several, of which some are files.
        is_certain = not re.fullmatch(r'"?\$(@|\{.*@.*\})"?|\$.*', command.code.source(command.nodes[-1]))
        return "fi" if found.reads_stdin and is_certain and not has_input else "f"
    if program == "read":
        return "r"
    return "o" if command.is_captured and not _UNCAPTURED.fullmatch(program) else ""


def _returned(command: Command) -> int | None:
    if command.program != "return" or not (status := "".join(command.arguments)).isdecimal():
        return None
    return int(status) if status == "2" or syntax.function_of(command.code, command.node) == "main" else None


def _copy(word: str) -> str | None:
    copy = words.harmless_copy(word)
    return copy if copy and "\\" not in copy else None  # Between backticks, a backslash would mean something else.


def _can_capture(word: str) -> bool:
    """Return whether `${name=WORD}` has the word's value."""
    bare = [piece.text for piece in words.split(word) if not (piece.quote or piece.is_expansion)]
    return not re.search("[{}()<>]", "".join(bare))


def _redirected_paths(code: Code, redirects: list[Node]) -> Iterator[Probe]:
    for redirect in redirects:
        _, operator, word = syntax.redirection(code, redirect)
        is_file = operator in ("<", ">", ">>", ">|", "&>", "&>>") and not word.startswith(("/dev/", "<(", ">("))
        if is_file and (copy := _copy(word)):
            yield Probe("read" if operator == "<" else "write", "", f"p{copy}")


def _background(command: Command) -> Iterator[Probe]:
    copies = (_copy(command.code.source(word)) for word in command.nodes[command.skipped :])
    for index, copy in enumerate(itertools.takewhile(bool, copies)):
        yield Probe("argument", "", f"={copy}") if index else Probe("program", "", f"c{copy}")


def _globs(code: Code, node: Node) -> Iterator[Probe]:
    if node.type in ("command", "for_statement"):
        for word in map(code.source, node.children_by_field_name("argument") + node.children_by_field_name("value")):
            if words.is_glob(words.split(word)) and not word.startswith(("-", "<(")) and (copy := _copy(word)):
                yield Probe("list", "", f"g{copy}")
