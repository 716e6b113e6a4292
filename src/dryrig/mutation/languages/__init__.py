"""The languages whose code can be mutated, by the explorer's names for them."""

from dryrig.mutation.languages.javascript import JavaScriptSites
from dryrig.mutation.languages.python import PythonSites
from dryrig.mutation.languages.shell import ShellSites
from dryrig.mutation.languages.sites import Sites

READERS: dict[str, type[Sites]] = {"shell": ShellSites, "python": PythonSites, "javascript": JavaScriptSites}
