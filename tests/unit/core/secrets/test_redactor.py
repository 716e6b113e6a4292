"""Which names, values and texts count as secret."""

import json

import pytest

from dryrig.core.events import Exchange, ModelRequest, StreamEvent
from dryrig.core.secrets.redactor import Redactor, secrets_in
from dryrig.core.text import shorten
from support.secrets import FORMS, SECRET, SECRET_NAMES

STARS = "*" * len(SECRET)

OTHER_NAMES = """
    author authors GIT_AUTHOR_NAME authority passed passenger passport bypass compass pass_rate max_tokens maxTokens
    input_tokens tokenizer token_count token_type TOKEN_URL PASSWORD_FILE PWD OLDPWD keyword keywords keyboard monkey
    hotkey sort_key cacheKey primary_key PUBLIC_KEY secretary SSH_AUTH_SOCK nextPageToken session_id path signal
""".split()  # noqa: SIM905


@pytest.mark.parametrize("name", SECRET_NAMES)
def test_a_secret_name_is_known_in_every_form(name):
    assert secrets_in({"a": [{"b": {name: SECRET}}]}) == {SECRET}
    for form in FORMS:
        text, hidden = (form.format(name=name, value=value) for value in (SECRET, STARS))
        assert Redactor().clean([text]) == [hidden]


@pytest.mark.parametrize("name", OTHER_NAMES)
def test_other_names_are_left_alone(name):
    assert secrets_in({name: SECRET, "a": {name: SECRET}}) == set()
    # In a connection string or as an option, PWD is a password.
    texts = [form.format(name=name, value=SECRET) for form in FORMS[: 14 if name == "PWD" else None]]
    assert [Redactor().text(text) for text in texts] == texts


@pytest.mark.parametrize(
    "text",
    [
        "DB_PASSWORD=«hunter2»",
        "password: «swordfish»",
        "mysql --password «swordfish» shop",
        "A=1\nDB_PASSWORD=«correct horse battery» # ours\n",
        'PASSWORD="«with \\" and spaces»" run',
        "PASSWORD=«p&ss;w,o#rd!» run",
        'API_KEY="«cut-before-its-end»',
        "Authorization: Basic «dXNlcjpwYXNz»",
        "Cookie: «a=b1234; c=d5678»",
        "UID=sa;PWD=«hunter22»;Database=x",
        "DATABASE_URL=postgres://«app:p@ss»@db/shop",
        '{"api_keys": ["${FIRST}", "«second-key»"], "next": "plain"}',
        "PASSWORD=«Pass(word)1»",
        'PRIVATE_KEY="«first line\nsecond line»"\nB=1',
        "<password>«swordfish»</password>",
        "**Password**: «hunter22»",
        "\x1b[32mDB_PASS\x1b[0m=«hunter22»",
        "curl -s -u admin:«hunter22» https://example.test",
        '[["Authorization", "Basic «dXNlcjpwYXNz»"], ["accept", "text/plain"]]',
        "[(b'x-api-key', b'«hunter22»')]",
        "credentials: «admin:swordfish»",
        "stripe_key: «my-secret-word»",
        "product_key: «ABCD-EFGH-JKLM»",
        "signing_key: «swordfish»",
        "redis://«:hunter22»@cache",
        "use «sk_live_" + "a1" * 12 + "» here",
        "\n«sk-" + "a1" * 12 + "»",
        "«eyJhbGciOiJIUzI1NiJ9.eyJzdWIiOiIxMjM0In0.c2lnbmF0dXJl»",
    ],
)
def test_just_the_value_is_masked(text):
    before, rest = text.split("«")
    value, after = rest.split("»")
    assert Redactor().clean([before + value + after]) == [before + "*" * len(value) + after]


@pytest.mark.parametrize(
    "text",
    [
        "SyntaxError: Unexpected token: expected a name",
        "--- PASS: TestSomething2 (0.01s)",
        "the key: choose well",
        "best cookie: chocolate or oat?",
        "Cookie: chocolate chip with 200g of salt",
        '{"product_key": "running-shoes", "token_symbol": "USDC", "token_price": "1.25", "intent_key": "find_people"}',
        '{"pass_reason": "Stage mismatch", "secret_ingredient": "paprika", "credentials": "MD, PhD"}',
        '["password", "security"] ["token", "created_at"] ["api_key", "clientSecret"]',
        "sorted(rows, key=lambda row: row.name)",
        'token = os.environ["TOKEN"]',
        "password: str = get_password()",
        "API_KEY=${API_KEY} TOKEN=$GH_TOKEN SECRET=<your secret> PASSWORD=$(cat file)",
        "PASSWORD=\nHOME_FOLDER=somewhere",
        'expected "PASSWORD=" not to be in the output',
        "SSH_KEY=~/.ssh/id_ed25519 pwd=/Users/Ann",
        "docker login --password-stdin registry --token --verbose",
        "give --token to sign in",
        "ANTHROPIC_API_KEY: missing",
        "if token == expected_token:",
        'data: {"token": "investors"}',
        '{"key": "department", "pass": true}',
        "usage: login <password> <host-name> [token>=12345678]",
        "src/secret.py:1234: in main",
    ],
)
def test_ordinary_text_is_left_alone(text):
    assert Redactor().text(text) == text


@pytest.mark.parametrize(
    "given",
    [
        {"credentials": {"user": "somebody", "value": SECRET}},
        {"auth": ["somebody", SECRET]},
        {"a": {"headers": [["Accept", "somewhere"], ["x-api-key", SECRET]]}},
        {"env": [{"name": "DB_PASSWORD", "value": SECRET}]},
        {"args": ["--password", SECRET, "--host", "somewhere"]},
        {"files": {".env": f"HOST=somewhere\nDB_PASS={SECRET}\n"}},
        [f"postgres://app:{SECRET}@somewhere/shop"],
    ],
)
def test_a_secret_is_found_in_any_structure(given):
    assert Redactor(secrets_in(given)).text(f"somebody sent {SECRET} somewhere") == f"somebody sent {STARS} somewhere"


def test_a_secret_of_a_response_is_masked_where_it_has_no_name():
    exchange = Exchange(fields={"session": {"accessToken": SECRET}, "said": f"it is {SECRET}", "password": 12345678})
    expected = {"session": {"accessToken": STARS}, "said": f"it is {STARS}", "password": "*" * 8}
    assert Redactor().clean(exchange).fields == expected


@pytest.mark.parametrize(
    "pair", [lambda value: ["x-api-key", value], lambda value: {"name": "DB_PASS", "value": value}]
)
def test_a_pair_in_a_response_is_masked(pair):
    assert Redactor().clean({"sent": [pair(SECRET)]}) == {"sent": [pair(STARS)]}


def test_ordinary_data_is_left_alone_but_a_variable_is_not():
    data = {"product_key": "running-shoes", "credentials": "Board-certified cardiologist", "tags": ["password", "help"]}
    assert Redactor().clean(data) == data
    assert secrets_in(data, is_input=True) == set()
    assert secrets_in({"stripe_key": "swordfish"}) == {"swordfish"}


def test_our_own_tables_and_streamed_words_are_no_secrets():
    events = [
        ModelRequest(skills={"rotate-secrets": "Use it when a key leaks"}),
        *(StreamEvent(name="token", data={"token": piece}) for piece in ("Investors", " are here", "2024")),
    ]
    assert Redactor().clean(events) == events


@pytest.mark.parametrize(
    "secret", ["sk-ant-" + "a1" * 15, "ghp_" + "Z" * 36, 'pa"ss\\wörd-123', "from-the-environment"]
)
def test_a_secret_is_masked_wherever_it_is(secret, monkeypatch):
    monkeypatch.setenv("SOME_API_KEY", "from-the-environment")
    encoded = Redactor(['pa"ss\\wörd-123']).encode({"deep": [f"a\n{secret} b"], "n": 1})
    assert json.loads(encoded) == {"deep": [f"a\n{'*' * len(secret)} b"], "n": 1}


def test_a_secret_that_a_message_cut_in_two_is_masked():
    secret = "q1w2e3r4t5y6u7i8o9p0" * 4
    assert "q1w2e3r4" not in Redactor([secret]).text(shorten(f"key {secret}", 60))


def test_an_ordinary_variable_and_url_are_left_alone(monkeypatch):
    monkeypatch.setenv("GIT_AUTHOR_NAME", "task-runner-of-the-whole-project")
    text = "task-runner-of-the-whole-project at http://localhost:80/a@b"
    assert Redactor().text(text) == text
