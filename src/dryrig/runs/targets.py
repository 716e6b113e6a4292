"""What a run asked: a pipeline, real models, and CLIs by version. Outcomes on different targets are no flakiness."""

from __future__ import annotations

from collections.abc import Iterable
from urllib.parse import urlsplit

import msgspec

from dryrig.core.endpoints import THIS_MACHINE

LOCALHOST = "localhost"


def is_this_machine(url: str) -> bool:
    """It is one host whatever the port, since a server that is started for a run takes any free one."""
    return urlsplit(url).hostname in THIS_MACHINE


def endpoint_of(base_url: str | None) -> str:
    """`base_url` is as a run saved it, and so holds no key."""
    try:
        url = urlsplit(base_url or "")
    except ValueError:
        return ""
    return (LOCALHOST if is_this_machine(url.geturl()) else url.netloc.lower()) + url.path.rstrip("/")


class Target(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """A part is empty if no case of the run used it, and then agrees with any other."""

    # As `target_of` names it: an address, and after a space the mark of the body's template.
    pipeline: str = ""
    models: tuple[str, ...] = ()
    # Where the models were asked, if `--base-url` said.
    endpoint: str = ""
    # Each CLI's name, with its version.
    clis: dict[str, str] = {}

    @property
    def name(self) -> str:
        clis = (f"{cli} {version}" for cli, version in sorted(self.clis.items()))
        models = ", ".join(self.models) + (f" at {self.endpoint}" if self.endpoint else "")
        return ", ".join(filter(None, (self.pipeline, models, *clis)))

    @property
    def address(self) -> str:
        """The pipeline's short name. It is all that runs saved by dryrig's first release know of it."""
        address = self.pipeline.partition(" ")[0]
        return LOCALHOST if address.startswith(f"{LOCALHOST}/") else address

    def for_kind(self, kind: str) -> Target:
        """The parts on which a case of this kind depends. A hook case runs with no CLI."""
        if kind == "pipeline":
            return Target(pipeline=self.pipeline)
        return Target() if kind == "hook" else msgspec.structs.replace(self, pipeline="")

    def includes(self, other: Target) -> bool:
        """Whether a run against `other` is part of this target's history."""
        if self.pipeline and other.pipeline not in ("", self.pipeline, self.address):
            return False
        if self.endpoint and other.endpoint not in ("", self.endpoint):
            return False
        if any(self.clis.get(cli, version) != version for cli, version in other.clis.items()):
            return False
        # Cases may name models of their own, so a part of the suite uses a part of the models.
        fewer, more = sorted((self.models, other.models), key=len)
        return set(fewer) <= set(more)

    def agrees_with(self, other: Target) -> bool:
        return self.includes(other) or other.includes(self)

    def completed(self, others: Iterable[Target]) -> Target:
        """With each missing part taken from the first of `others` that agrees with the rest."""
        target = self
        for other in others:
            if target.includes(other):
                target = Target(
                    pipeline=target.pipeline or other.pipeline,
                    models=max(target.models, other.models, key=len),
                    endpoint=target.endpoint or other.endpoint,
                    clis=other.clis | target.clis,
                )
        return target
