"""URL validation, and secrets in URLs."""

import pytest

from dryrig import InvalidInput
from dryrig.http.urls import SecretUrl, check_url


@pytest.mark.parametrize("lenient", [False, True])
@pytest.mark.parametrize(
    "url",
    [
        None,
        "",
        "hunter2",
        "file:///hunter2",
        "http://",
        "http://a:0",
        "http://a:hunter2",
        "http://a..b",
        "http://a/\nb",
    ],
)
def test_an_invalid_url_is_rejected_without_being_quoted(url, lenient):
    with pytest.raises(InvalidInput, match=r"^--url is not valid") as caught:
        check_url(url, "--url", lenient=lenient)
    assert "hunter2" not in str(caught.value)


@pytest.mark.parametrize("url", ["http://me:secret@a.test", "http://a.test/b c", "https://a.test/é"])
def test_only_a_lenient_check_allows_what_needs_encoding(url):
    assert check_url(f" {url}\n", "--url", lenient=True) == url
    with pytest.raises(InvalidInput):
        check_url(url, "--url")


@pytest.mark.parametrize(
    ("url", "secrets"),
    [
        ("http://me:p%40ss@a.test/", {"p@ss", "bWU6cEBzcw=="}),
        ("http://a.test/?key=a%2Bb&bare#tail", {"a%2Bb", "a+b", "bare", "tail"}),
        ("http://a.test/hook/abcdefghijk1/x", {"abcdefghijk1"}),
        ("http://a.test/abcdefghijklmnop", {"abcdefghijklmnop"}),
        ("http://a.test/conversations", set()),
    ],
)
def test_a_url_that_may_hold_a_secret(url, secrets):
    assert (SecretUrl(url).may_hold_secret, SecretUrl(url).secrets) == (True, secrets)


def test_an_ordinary_url_holds_none():
    assert not SecretUrl("https://a-long-host-name.test:8443/api/v1/chat/completions").may_hold_secret


def test_all_of_a_webhook_is_secret():
    assert SecretUrl("https://a.test/in/abc").webhook_secrets == {"https://a.test/in/abc", "/in/abc", "abc"}


def test_each_long_piece_of_a_webhook_is_secret_by_itself():
    secrets = SecretUrl("https://a.test/key=abcdefghijklmnop/in?qrstuvwxyzabcdef=1&b=2").webhook_secrets
    assert secrets >= {"abcdefghijklmnop", "qrstuvwxyzabcdef"}
