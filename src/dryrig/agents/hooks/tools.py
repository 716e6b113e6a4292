"""`ToolMap`, which relates the portable tools that tests and traces use to the tools that a CLI shows its hooks."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Any, NamedTuple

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


@dataclass(frozen=True, eq=False)
class ToolSpec:
    """One tool. `native_` attributes hold the names that hooks see, where they are not the portable ones."""

    kind: ToolKind
    target_key: str  # The key of what the call acts on: a command, path, pattern, URL or prompt.
    sample_input: Mapping[str, str]  # It has exactly the required keys.
    optional_keys: tuple[str, ...] = ()
    content_key: str = ""  # The key of the text that the call writes.
    native_name: str = ""
    native_keys: Mapping[str, str] = field(default_factory=dict)
    is_patch: bool = False  # Hooks see the call as a patch, rather than as a path and content.

    @property
    def path_key(self) -> str | None:
        """The key of the file's path, if the tool reads or changes one file."""
        return self.target_key if self.kind in _FILE_KINDS else None


class PatchTool(NamedTuple):
    """The tool with which a CLI changes files by a patch."""

    name: str
    key: str  # The key of the input that holds the patch.
    syntax: str  # A regular expression that is found in a script which parses patches.
    advice: str  # How a hook finds the paths in one.


def is_mcp(tool: str) -> bool:
    return tool.startswith("mcp__")


@dataclass(frozen=True, kw_only=True, eq=False)
class ToolMap:
    """The tools and built-in agents of one CLI. Subclass it if a call needs more than new names."""

    specs: Mapping[str, ToolSpec]  # By portable name.
    other_tools: tuple[str, ...] = ()  # The native names of further built-in tools.
    missing: Mapping[str, str] = field(default_factory=dict)  # Portable tools that no hook sees, each with advice.
    former_names: Mapping[str, str] = field(default_factory=dict)  # Old names that still work, and the current ones.
    agent_types: Mapping[str, str] = field(default_factory=dict)  # The native name of each renamed built-in agent.
    patch: PatchTool | None = None

    def name_of(self, kind: ToolKind) -> str | None:
        """Return the portable name of the CLI's tool of this kind, if it has one."""
        return next((name for name, spec in self.specs.items() if spec.kind is kind), None)

    def native_call(self, tool: str, tool_input: ToolInput | None = None) -> tuple[str, dict[str, Any]]:
        """Return the name and input that hooks see for a call. A missing input is replaced by a sample."""
        tool = self.former_names.get(tool, tool)
        spec = self.specs.get(tool)
        if spec is None:
            return tool, dict(tool_input or {})
        if tool_input is None:
            tool_input = spec.sample_input
        return spec.native_name or tool, {spec.native_keys.get(key, key): value for key, value in tool_input.items()}

    def portable_name(self, tool: str, tool_input: object = None) -> str:
        """Return the name that traces use for a call as a hook sees it."""
        return next((name for name, spec in self.specs.items() if spec.native_name == tool), tool)

    def spellings(self, tool: str) -> list[str]:
        """Return every name under which a matcher finds the tool with this native name."""
        return [tool, *(old for old, current in self.former_names.items() if current == tool)]

    def changed_file(self, native_input: ToolInput) -> object:
        """Return the path of the file that a call is about, if any."""
        return native_input.get("file_path")

    def response(self, tool: str, native_input: ToolInput, event: Mapping[str, Any]) -> Any:
        """Return the `tool_response` of a native call. The `event` that the test wrote may have one of its own."""
        return event.get("tool_response", "")

    def mcp_response(self, server: str, result: Mapping[str, Any]) -> Any:
        """Return the `tool_response` for what an MCP server answered to a call."""
        return dict(result)

    def input_error(self, tool: str, tool_input: ToolInput, original: ToolInput | None = None) -> str | None:
        """Return why the CLI would reject a native input. A rewrite may lack a key that the `original` lacks too."""
        spec = self.specs.get(self.portable_name(tool))
        if spec is None:
            return None
        required = [spec.native_keys.get(key, key) for key in spec.sample_input]
        for key in (*required, *(key for key in _OPTIONAL_TEXT_KEYS if key in tool_input)):
            if key not in tool_input and (not original or key in original):
                return f"{tool} needs {key!r}"
            if not isinstance(tool_input.get(key, ""), str):
                return f"{key!r} must be a string"
        return None
