"""The policy that decides which runs are sandboxed."""

from collections.abc import Iterable
from pathlib import Path
from typing import Literal

from dryrig.core.errors import InvalidInput

SandboxMode = Literal["auto", "strict", False]


def needs_sandbox(
    sandbox: object,
    *,
    sources: Iterable[Path] = (),
    trusted: Iterable[Path] = (),
    foreign: bool = False,
    egress: object = None,
) -> bool:
    """Return whether a run must be sandboxed. All paths must be real and absolute.

    `sources` are the local folders whose code will run. `foreign` code has no such folder: it is a download, or a hook
    that the caller does not trust. Only the sandbox can apply an `egress` argument.
    """
    if sandbox is False:
        return False
    if sandbox == "strict":
        return True
    if sandbox != "auto":
        raise InvalidInput(f'sandbox must be "auto", "strict" or false, not {sandbox!r}', path=("sandbox",))
    # Trust covers only the named folder, because a subfolder may be a vendored or cloned plugin.
    return foreign or egress is not None or not set(sources) <= set(trusted)
