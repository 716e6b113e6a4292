from dryrig.audit.hooks.static_analysis.programs import intended_interpreter


def test_a_typo_is_told_from_another_program():
    typos = {"pyhton3": "python3", "bassh": "bash", "bahs": "bash", "ndoe": "node", "pyton": "python"}
    assert {name: intended_interpreter(name) for name in typos} == typos
    programs = (
        "dash",
        "hash",
        "done",
        "rbash",
        "cython",
        "python2",
        "jruby",
        "perl6",
        "denon",
        "python",
        "nodejs",
        "sh",
        "",
    )
    assert [name for name in programs if intended_interpreter(name)] == []
