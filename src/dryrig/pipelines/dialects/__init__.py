"""The streaming protocols that a pipeline may answer in, one module each.

To add one, subclass `responses.dialect.Dialect` in a new module here, and list the class in `registry.DIALECTS`.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from dryrig.pipelines.responses.reader import read_answer as read_answer


def __getattr__(name: str) -> Any:
    if name != "read_answer":
        raise AttributeError(name)
    return importlib.import_module("dryrig.pipelines.responses.reader").read_answer
