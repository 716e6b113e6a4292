"""Finding a CLI's profile."""

import pytest

from dryrig import InvalidInput, run_agent
from dryrig.adapters import profile_for
from dryrig.agents.driver import Driver
from dryrig.agents.hooks.dialect import HookDialect
from dryrig.agents.loader.layout import Layout
from dryrig.agents.registry import CLIS, profiles_of
from dryrig.llm.wires.base import Wire


def test_an_unknown_cli_is_rejected():
    with pytest.raises(InvalidInput, match="did you mean 'codex'"):
        run_agent("hi", cli="codx")


@pytest.mark.parametrize("cli", CLIS)
def test_every_part_of_a_built_in_profile_can_be_imported(cli):

    for profile in profiles_of(cli):
        assert profile_for(cli, profile.tested_version) is profile
        assert issubclass(profile.load_driver(), Driver)
        assert isinstance(profile.load_wire(), Wire)
        assert isinstance(profile.load_hooks(), HookDialect)
        assert isinstance(profile.load_layout(), Layout)
        assert profile.load_components()
