"""Saved runs and locks hold hashes of cases and checks, so no rename or refactoring may change one.

If this fails, restore the hash. Recording new ones would make every user's lock stale and every saved run unresumable.
"""

import json
import shutil

import pytest

from dryrig.cases.discovery import find_cases
from dryrig.config import find_config
from dryrig.evals.evidence import cell_key, hashed_rows
from dryrig.evals.models import ModelPool
from dryrig.pipelines.settings import pipeline_from
from dryrig.runner.inputs.setup_hashes import SetupHasher
from dryrig.runs.plan import make_plan
from dryrig.runs.selection import Selection
from dryrig.runs.targets import pipeline_name
from support import DATA

RECORDED = DATA / "formats/hashes.json"


def current_hashes(project):
    config, selection = find_config(project), Selection(live=True)
    cases, pipeline = find_cases([project / "cases.yaml"], config, print), pipeline_from(config)
    for_run = SetupHasher(config, cases, pipeline=pipeline)
    for_eval = SetupHasher(config, cases, models=ModelPool(config, selection), lock=project / "lock")
    hashes = {"target": pipeline_name(pipeline)}
    for case, planned in zip(cases, make_plan(cases, {case.id: 1 for case in cases}).cases, strict=True):
        inputs = for_eval.inputs_of(case)
        hashes[case.id] = {
            "case": [case.fingerprint, case.input_fingerprint, planned.content, planned.labels],
            "run": for_run.setup_of(case),
            "eval": for_eval.setup_of(case),
            "lock": [inputs.digest, inputs.sources.files, inputs.addresses, cell_key(case, 1)],
            "verdicts": [key for key, _ in hashed_rows(case, 1)],
        }
    return json.loads(json.dumps(hashes))


@pytest.fixture
def project(tmp_path, monkeypatch):
    monkeypatch.setenv("HASHES_API_KEY", "not-a-real-key")
    monkeypatch.setattr("dryrig.runner.inputs.reader.installed_version", lambda cli: "1.0")
    monkeypatch.chdir(shutil.copytree(DATA / "formats/hashes", tmp_path / "project"))
    return tmp_path / "project"


def test_every_kind_of_case_and_check_keeps_its_hashes(project):
    assert current_hashes(project) == json.loads(RECORDED.read_text())
