"""The languages that the explorer can see inside. Hooks in any other are probed from outside."""

from dryrig.explore.languages.javascript.language import JavaScript
from dryrig.explore.languages.python import Python
from dryrig.explore.languages.shell import Shell
from dryrig.explore.script import Language

LANGUAGES: list[Language] = [Shell(), JavaScript(), Python()]
