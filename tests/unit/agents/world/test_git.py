import pytest

from dryrig.agents.world.git import MAX_COMMITS, Remote, parse_git
from dryrig.core.errors import InvalidInput

URL = "git@example.com:team/app.git"


@pytest.mark.parametrize(
    ("value", "path", "problem"),
    [
        (3, (), "must be a mapping"),
        ({"brnach": "x"}, ("brnach",), "did you mean 'branch'"),
        ({"branch": 1.10}, ("branch",), "put it in quotes"),
        *(
            ({"branch": name}, ("branch",), "cannot be the name")
            for name in ("--orphan", "../x", "a b", "", "x\n", "HEAD")
        ),
        ({"tags": ["v1", "a.lock"]}, ("tags", 1), "cannot be the name"),
        ({"branch": "main/x"}, (), "both a branch main and a branch main/x"),
        ({"tags": "v1", "commits": [{"tag": "v1"}]}, (), "given twice"),
        ({"commits": {"message": "x"}}, ("commits",), "must be a list"),
        ({"commits": ["a"] * (MAX_COMMITS + 1)}, ("commits",), "limit"),
        ({"commits": ["a", {"mesage": "x"}]}, ("commits", 1, "mesage"), "did you mean 'message'"),
        ({"commits": [{"message": 1}]}, ("commits", 0, "message"), "put it in quotes"),
        ({"commits": [{"files": {"a": 1}}]}, ("commits", 0, "files", "a"), "put it in quotes"),
        ({"commits": [], "tags": ["v1"]}, ("tags",), "needs a commit"),
        *(({"dirty": {path: ""}}, ("dirty", path), "not a path inside") for path in ("../a", "/a", "a/../../b", "~/a")),
        *(({"staged": {path: ""}}, ("staged", path), "git's own") for path in (".git/config", "a/.GIT", "a/../.git/x")),
        ({"dirty": {"a": "", "./a": ""}}, ("dirty", "./a"), "the same file"),
        ({"dirty": {"a/": ""}}, ("dirty", "a/"), "is a folder"),
        ({"dirty": {"{home}/a": ""}}, ("dirty", "{home}/a"), "give it in `home`"),
        ({"staged": {"a" * 256: ""}}, ("staged", "a" * 256), "too long"),
        ({"dirty": {"a": ""}, "untracked": {"a": ""}}, ("untracked", "a"), "both untracked and"),
        ({"commits": [], "remote": {"behind": 1}}, ("remote",), "no commit"),
        ({"remote": {"origin": True, "fork": {"name": "origin"}}}, ("remote", "fork", "name"), "unknown key"),
        ({"dirty": ["a"]}, ("dirty",), "must map paths"),
        ({"dirty": {"a": ""}, "staged": {"a/b": ""}}, (), "both a file a and a file a/b"),
        *(({"remote": url}, ("remote",), "not a repository's URL") for url in ("-u/x", "ext::sh -c x", "a:b\n[core]")),
        ({"remote": {"name": "../x"}}, ("remote",), "cannot be the name"),
        ({"remote": {"ulr": URL}}, ("remote", "ulr"), "did you mean 'url'"),
        ({"remote": {"ahead": -1}}, ("remote", "ahead"), ">= 0"),
        ({"remote": {"origin": URL, "ahead": 1}}, ("remote", "ahead"), "each key names a remote"),
    ],
)
def test_a_bad_value_names_its_place(value, path, problem):
    with pytest.raises(InvalidInput, match=problem) as caught:
        parse_git(value)
    assert caught.value.path == ("git", *path)


@pytest.mark.parametrize(
    ("value", "remotes"),
    [
        (True, [Remote()]),
        ({}, [Remote()]),
        (False, []),
        ("upstream", [Remote(name="upstream")]),
        (URL, [Remote(url=URL)]),
        ({"origin": URL, "fork": {"pushed": False}}, [Remote(url=URL), Remote(name="fork", pushed=False)]),
    ],
)
def test_the_spellings_of_a_remote(value, remotes):
    assert list(parse_git({"remote": value}).remotes) == remotes


@pytest.mark.parametrize(("branch", "base"), [("main", "main"), ("master", "master"), ("feature", "main")])
def test_the_default_branch(branch, base):
    assert parse_git(branch).base == base
