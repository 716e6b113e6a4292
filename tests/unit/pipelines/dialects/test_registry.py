from dryrig.checks.evidence.response.tree import PROTOCOLS
from dryrig.pipelines.dialects.registry import DIALECTS


def test_the_search_for_unread_data_knows_every_dialect():
    assert {dialect.name for dialect in DIALECTS} == set(PROTOCOLS)
