from hypothesis import given
from hypothesis import strategies as st

from dryrig.agents.components import rule_names


@given(st.lists(st.from_regex(r"[A-Za-z_]{1,8}", fullmatch=True), unique=True), st.sampled_from([",", ", ", " "]))
def test_rules_are_split_outside_their_parentheses(names, separator):
    rules = [name + "(git add, (x) *)" * (index % 2) for index, name in enumerate(names)]
    assert rule_names(separator.join(rules)) == rule_names(rules) == names
