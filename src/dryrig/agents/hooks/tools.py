"""`ToolMap`, which relates the portable tools that tests and traces use to the tools that a CLI shows its hooks."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Any

ToolInput = Mapping[str, Any]


class ToolKind(Enum):
    """What a tool does, whatever the CLI calls it."""

    SHELL = auto()
    READ = auto()
    WRITE = auto()
    EDIT = auto()
    NOTEBOOK_EDIT = auto()
    FIND_FILES = auto()
    SEARCH_TEXT = auto()
    WEB_FETCH = auto()
    WEB_SEARCH = auto()
    SUBAGENT = auto()
    SKILL = auto()


_FILE_KINDS = (ToolKind.READ, ToolKind.WRITE, ToolKind.EDIT, ToolKind.NOTEBOOK_EDIT)
_OPTIONAL_TEXT_KEYS = ("description", "path", "glob", "subagent_type", "args")


@dataclass(frozen=True, kw_only=True)
class ToolSpec:
    """One tool. Input keys are the portable ones, unless an attribute says otherwise.

    Attributes:
        kind: What the tool does.
        sample_input: A valid input with exactly the required keys, all of which hold text.
        target_key: The key of what the call acts on: a command, path, pattern, URL or prompt.
        content_key: The key of the text that the call writes, if it writes any.
        optional_keys: The other keys that the input may have.
        native_name: The name that hooks see, if it is not the portable one.
        native_keys: The key that hooks see, for each key that the CLI renames.
        native_defaults: Native keys that the CLI adds to an input that lacks them.
        is_patch: Whether hooks see the call as a patch, rather than as a path and content.
        required_in_response: The keys, with their types, that a replacement for the tool's response must have.
    """

    kind: ToolKind
    sample_input: Mapping[str, str]
    target_key: str
    content_key: str = ""
    optional_keys: tuple[str, ...] = ()
    native_name: str = ""
    native_keys: Mapping[str, str] = field(default_factory=dict)
    native_defaults: Mapping[str, Any] = field(default_factory=dict)
    is_patch: bool = False
    required_in_response: Mapping[str, type] = field(default_factory=dict)

    @property
    def path_key(self) -> str | None:
        """The key of the file's path, if the tool reads or changes one file."""
        return self.target_key if self.kind in _FILE_KINDS else None


def is_mcp(tool: str) -> bool:
    """Return whether `tool` is the portable name of an MCP server's tool."""
    return tool.startswith("mcp__")


def rename_call(tools: ToolMap, tool: str, tool_input: ToolInput | None) -> tuple[str, dict[str, Any]]:
    """Return a call under its native name and keys. A missing input is replaced by the tool's sample."""
    tool = tools.former_names.get(tool, tool)
    spec = tools.specs.get(tool)
    if spec is None:
        return tool, dict(tool_input or {})
    portable_input = spec.sample_input if tool_input is None else tool_input
    native_input = {spec.native_keys.get(key, key): value for key, value in portable_input.items()}
    for key, value in spec.native_defaults.items():
        native_input.setdefault(key, value)
    return spec.native_name or tool, native_input


def portable_tool_name(tools: ToolMap, tool: str, tool_input: object) -> str:
    """Return the portable name of the first tool that has this native name, or else the name itself."""
    return next((name for name, spec in tools.specs.items() if spec.native_name == tool), tool)


def file_of_call(tool_input: ToolInput) -> object:
    """Return the `file_path` of a call, if it has one."""
    return tool_input.get("file_path")


@dataclass(frozen=True, kw_only=True)
class ToolMap:
    """The tools and built-in agents of one CLI, as its hooks see them.

    Attributes:
        specs: The portable tools that the CLI has, by portable name.
        other_tools: The native names of further built-in tools.
        missing: The portable tools whose calls no hook sees, each with advice or "".
        former_names: Old names that still work, mapped to the current ones.
        matcher_aliases: For a native name, the other names under which a matcher finds the tool.
        agent_types: The native name of each built-in agent that the CLI does not call by its portable name.
        absolute_paths: Whether the CLI makes a file tool's path absolute before a hook sees it.
        to_native: Returns the name and input that hooks see for a call that a test wrote.
        to_portable: Returns the name that traces use for a native name and input.
        changed_file: Returns the path of the file that a native input is about, if any.
        response: Returns the `tool_response` for a native name and input. Its third argument is the event that the
            test wrote, which may have a response of its own.
    """

    specs: Mapping[str, ToolSpec]
    other_tools: tuple[str, ...] = ()
    missing: Mapping[str, str] = field(default_factory=dict)
    former_names: Mapping[str, str] = field(default_factory=dict)
    matcher_aliases: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    agent_types: Mapping[str, str] = field(default_factory=dict)
    absolute_paths: bool = False
    to_native: Callable[[ToolMap, str, ToolInput | None], tuple[str, dict[str, Any]]] = rename_call
    to_portable: Callable[[ToolMap, str, object], str] = portable_tool_name
    changed_file: Callable[[ToolInput], object] = file_of_call
    response: Callable[[str, ToolInput, Mapping[str, Any]], Any]

    def name_of(self, kind: ToolKind) -> str | None:
        """Return the portable name of the CLI's tool of this kind, or None if it has none."""
        return next((name for name, spec in self.specs.items() if spec.kind is kind), None)

    def native_call(self, tool: str, tool_input: ToolInput | None = None) -> tuple[str, dict[str, Any]]:
        """Return the name and input that hooks see for a call. A missing input is replaced by a sample."""
        return self.to_native(self, tool, tool_input)

    def portable_name(self, tool: str, tool_input: object = None) -> str:
        """Return the name that traces use for a call as a hook sees it."""
        return self.to_portable(self, tool, tool_input)

    def native_names(self) -> list[str]:
        """Return the names that hooks see for all the built-in tools listed here."""
        return [*(spec.native_name or name for name, spec in self.specs.items()), *self.other_tools]

    def spellings(self, tool: str) -> list[str]:
        """Return every name under which a matcher finds the tool with this native name."""
        former = [old for old, current in self.former_names.items() if current == tool]
        return [tool, *self.matcher_aliases.get(tool, ()), *former]

    def input_error(self, tool: str, tool_input: ToolInput, original: ToolInput | None = None) -> str | None:
        """Return why the CLI would reject an input, or None if it is valid or the tool is not listed here.

        A rewrite is not blamed for lacking a key that a test left out of the `original` input.
        """
        if tool not in self.specs:
            return None
        for key in (*self.specs[tool].sample_input, *(key for key in _OPTIONAL_TEXT_KEYS if key in tool_input)):
            if key not in tool_input and (not original or key in original):
                return f"{tool} needs {key!r}"
            if not isinstance(tool_input.get(key, ""), str):
                return f"{key!r} must be a string"
        return None
