from xml.etree import ElementTree

from support import write
from support.mock_pipeline import fixture


def test_a_class_name_ends_in_the_files_name_and_not_in_its_extension(team):
    names = {
        "fixtures/a.json": "fixtures.a",
        "fixtures/v1.2/b.smoke.dryrig.yaml": "fixtures.v1_2.b_smoke",
        "c.dryrig.json": "c",
    }
    write(team.folder, {file: fixture(file) for file in names})
    team.json("run", *names, "--url", team.mock.url, "--output", "out")
    (report,) = team.folder.glob("out/*.xml")
    assert {case.get("file"): case.get("classname") for case in ElementTree.parse(report).iter("testcase")} == names
