"""The limits in the profiles."""

import dataclasses
import re

from dryrig.adapters import profile_for
from dryrig.agents.profile import Limits
from dryrig.agents.registry import CLIS
from support import REPOSITORY


def test_the_capability_table_is_what_the_adapters_declare():
    page = (REPOSITORY / "docs/guides/several-clis.md").read_text()
    table = page[page.index("## What each CLI supports") :].partition("\n## ")[0]
    lacking = {cli: set() for cli in CLIS}
    for kind, names, *cells in re.findall(r"^\| (\w+) \| (.*`.*) \| (yes|no) \| (yes|no)\b.*\|$", table, re.M):
        for cli, cell in zip(CLIS, cells, strict=True):
            lacking[cli] |= {f"{kind}:{name}" for name in re.findall("`(.+?)`", names) if cell == "no"}
    assert lacking == {cli: set(profile_for(cli).limits.for_trace()) for cli in CLIS}


def test_limits_are_saved_under_the_keys_that_checks_and_old_traces_use():
    limits = Limits(**{field.name: {"x": field.name} for field in dataclasses.fields(Limits)})
    assert limits.for_trace() == {
        "event:x": "events",
        "tool:x": "tools",
        "argument:x": "arguments",
        "feature:x": "features",
        "every-hook:x": "unfired_hooks",
        "subject:x": "hook_subjects",
        "stand-in:x": "substituted_calls",
        "no-server:x": "missing_servers",
        "last-line-end:x": "added_final_newlines",
        "carriage-returns:x": "dropped_carriage_returns",
    }
