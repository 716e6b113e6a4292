"""SARIF holds what GitHub's page "SARIF support for code scanning" marks as required."""

import json
from urllib.parse import unquote

from support import dryrig, hooks, write

FILES = {
    "p/.claude-plugin/plugin.json": {"name": "p"},
    "p/hooks/hooks.json": hooks(Stopp="true", Startt="true"),
    "empty/.claude-plugin/plugin.json": {"name": "empty"},
}


def sarif_run(folder):
    return json.loads(dryrig("audit", "--static", "--sarif", "-", cwd=folder).stdout)["runs"][0]


def fingerprints(run):
    return [result["partialFingerprints"]["primaryLocationLineHash"] for result in run["results"]]


def test_each_result_has_a_described_rule_and_a_whole_line_of_a_file(tmp_path):
    run = sarif_run(write(tmp_path, FILES))
    rules = run["tool"]["driver"]["rules"]
    assert sorted(rule["id"] for rule in rules) == ["empty", "unknown-event"]
    for rule in rules:
        assert all(0 < len(rule[key]["text"]) <= 1000 for key in ("shortDescription", "fullDescription", "help"))
    files = []
    for result in run["results"]:
        location = result["locations"][0]["physicalLocation"]
        files.append(unquote(location["artifactLocation"]["uri"]))
        number = location["region"]["startLine"]
        line = (tmp_path / files[-1]).read_text().split("\n")[number - 1]
        assert location["region"] == {
            "startLine": number,
            "startColumn": 1,
            "endLine": number,
            "endColumn": len(line) + 1,
        }
    assert files == ["empty/.claude-plugin/plugin.json", "p/hooks/hooks.json", "p/hooks/hooks.json"]


def test_fingerprints_differ_and_survive_lines_that_move(tmp_path):
    before = fingerprints(sarif_run(write(tmp_path, FILES)))
    assert len(set(before)) == 3
    file = tmp_path / "p/hooks/hooks.json"
    file.write_text(f"\n\n{file.read_text()}")
    assert fingerprints(sarif_run(tmp_path)) == before
