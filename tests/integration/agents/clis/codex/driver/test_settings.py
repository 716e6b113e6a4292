"""Codex's configuration as TOML."""

import tomllib

from hypothesis import given
from hypothesis import strategies as st

from dryrig.agents.clis.codex.driver.settings import to_toml

LEAVES = st.text() | st.integers(-(2**63), 2**63 - 1) | st.booleans()


@given(
    st.dictionaries(
        st.text(), st.recursive(LEAVES, lambda v: st.lists(v) | st.dictionaries(st.text(), v), max_leaves=5), max_size=3
    )
)
def test_configuration_survives_toml(table):
    assert tomllib.loads(to_toml(table)) == table
