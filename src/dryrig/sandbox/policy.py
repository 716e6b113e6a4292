"""Which runs are confined."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path
from typing import Literal

from dryrig.core.errors import InvalidInput

SandboxMode = Literal["auto", "strict", False]


def must_confine(
    sandbox: object,
    *,
    sources: Iterable[Path] = (),
    trusted: Iterable[Path] = (),
    foreign: bool = False,
    egress: object = None,
) -> bool:
    """The whole policy. It looks at nothing but its arguments, and all paths are real and absolute.

    `sources` are the local folders whose code will run, and `trusted` those that the project calls its own.
    `foreign` marks code that no folder can vouch for: a download, or a hook that the caller does not trust.
    `egress` is the caller's argument: only the sandbox can deny, record or limit connections.
    """
    if sandbox is False:
        return False
    if sandbox == "strict":
        return True
    if sandbox != "auto":
        raise InvalidInput(f'sandbox must be "auto", "strict" or false, not {sandbox!r}', path=("sandbox",))
    # Trust covers the named folder alone: one below it may be a vendored or cloned plugin.
    return foreign or egress is not None or not set(sources) <= set(trusted)
