import json

import pytest

from dryrig.reports.json_report import json_chunks
from support.report_data import case_result, run_result


@pytest.mark.parametrize("ids", ["", "a", "ab"])
def test_the_chunks_form_one_document_with_the_extra_keys(ids):
    document = json.loads(b"".join(json_chunks(run_result(*map(case_result, ids)), {"gate": {"blocks": True}})))
    assert [case["id"] for case in document["cases"]] == list(ids)
    assert document["gate"] == {"blocks": True}
