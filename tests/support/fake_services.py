"""GitHub, Slack and Xano on loopback ports. Each rejects what the real service is documented to reject."""

import contextlib
import copy
import itertools
import json
import math
import re
import time
from dataclasses import dataclass
from urllib.parse import parse_qsl, urlsplit

from support import serving

GITHUB_TOKEN = "stand-in-github-0123456789"
XANO_TOKEN = "stand-in-xano-0123456789"
WEBHOOK_PATH = "/services/T0001/B0001/StandInWebhookKey0123456"
# In place of an answer: close the connection.
HANG_UP = object()


class Clock:
    """Stands in for `time` in dryrig's JSON client and in the stand-ins, so that real limits take no real time."""

    def __init__(self):
        self.slept = []

    def sleep(self, seconds):
        self.slept.append(seconds)

    def time(self):
        return 1_800_000_000 + sum(self.slept)

    monotonic = time


@dataclass
class Request:
    method: str
    path: str
    query: dict
    headers: object
    body: object


class StandIn:
    """`meddle(request)` may give an answer of its own, or None."""

    def __init__(self, clock=time):
        self.clock, self.requests, self.meddle = clock, [], lambda request: None

    def seen(self, method):
        return [request for request in self.requests if request.method == method]

    def __enter__(self):
        self._stack = contextlib.ExitStack()
        self.url = self._stack.enter_context(serving(self._respond)).url
        return self

    def __exit__(self, *_):
        self._stack.close()

    def _respond(self, raw, text):
        url = urlsplit(raw.path)
        request = Request(raw.command, url.path, dict(parse_qsl(url.query)), raw.headers, None)
        self.requests.append(request)
        if text and raw.headers.get("Content-Type") != "application/json":
            return 415, {}, b"not JSON"
        request.body = json.loads(text) if text else None
        if (answer := self.meddle(request) or self.answer(request)) is HANG_UP:
            return None
        status, body, headers = (*answer, {})[:3]
        return status, headers, (body if isinstance(body, str) else json.dumps(body)).encode()

    def once(self, method, answer, *, served=False, path=""):
        """Give `answer` to the next such request. With `served`, it takes effect all the same."""

        def meddle(request):
            if request.method != method or not request.path.endswith(path):
                return None
            self.meddle = lambda request: None
            if served:
                self.answer(request)
            return answer(request) if callable(answer) else answer

        self.meddle = meddle


class GitHub(StandIn):
    """The repository acme/app with pull request 7. The token is a job's own, unless `login` is changed."""

    def __init__(self, clock=time):
        super().__init__(clock)
        self.comments, self.pulls, self.login, self.may_write = [], {}, "github-actions[bot]", True
        self._ids = itertools.count(1000)

    @property
    def variables(self):
        return {"GITHUB_API_URL": self.url, "GITHUB_TOKEN": GITHUB_TOKEN, "GITHUB_REPOSITORY": "acme/app"}

    def comment(self, login, body):
        user = {"login": login, "type": "Bot" if login.endswith("[bot]") else "User"}
        self.comments.append({"id": next(self._ids), "user": user, "body": body})
        return self.comments[-1]

    def answer(self, request):
        if request.headers.get("Authorization") != f"Bearer {GITHUB_TOKEN}":
            return 401, {"message": "Bad credentials"}
        is_app, path = self.login.endswith("[bot]"), request.path.removeprefix("/repos/acme/app/")
        if not request.headers.get("User-Agent") or (path == "/user" and is_app):
            return 403, {"message": "Resource not accessible by integration"}
        if path == "/user":
            return 200, {"login": self.login}
        if request.method == "GET" and path == "issues/7/comments":
            return self._page(request, self.comments)
        if request.method == "GET" and (found := re.fullmatch(r"commits/(\w+)/pulls", path)):
            return self._page(request, self.pulls.get(found[1], []))
        if not self.may_write:
            return 403, {"message": "Resource not accessible by integration"}
        if request.method in ("POST", "PATCH") and len(request.body["body"].encode("utf-16-le")) // 2 > 65_536:
            return 422, {"message": "Body is too long (maximum is 65536 characters)"}
        if request.method == "POST" and path == "issues/7/comments":
            return 201, self.comment(self.login, request.body["body"])
        # Write access is enough to edit anyone's comment, so nothing but dryrig protects those of others.
        for comment in self.comments:
            if path == f"issues/comments/{comment['id']}" and request.method == "PATCH":
                comment["body"] = request.body["body"]
                return 200, comment
            if path == f"issues/comments/{comment['id']}" and request.method == "DELETE":
                self.comments.remove(comment)
                return 204, ""
        return 404, {"message": "Not Found"}

    def _page(self, request, items):
        size, page = min(int(request.query.get("per_page", 30)), 100), int(request.query.get("page", 1))
        numbers = {"prev": page - 1, "next": page + 1 if page * size < len(items) else 0}
        links = (f'<{self.url}{request.path}?per_page={size}&page={n}>; rel="{rel}"' for rel, n in numbers.items() if n)
        return 200, items[(page - 1) * size : page * size], {"Link": ", ".join(links)}


class Slack(StandIn):
    def __init__(self, clock=time):
        super().__init__(clock)
        self.messages, self._last = [], -math.inf

    @property
    def variables(self):
        return {"SLACK_WEBHOOK_URL": self.url + WEBHOOK_PATH}

    def answer(self, request):
        if request.method != "POST" or request.path != WEBHOOK_PATH:
            return 404, "no_service"
        if self.clock.time() - self._last < 1:
            return 429, "rate_limited", {"Retry-After": 1}
        blocks, limits = request.body.get("blocks", []), {"header": 150, "section": 3000}
        if not 0 < len(request.body.get("text", "")) <= 4000:
            return 400, "invalid_payload"
        if len(blocks) > 50 or not all(0 < len(block["text"]["text"]) <= limits[block["type"]] for block in blocks):
            return 400, "invalid_blocks"
        self.messages.append(request.body)
        self._last = self.clock.time()
        return 200, "ok"


class Xano(StandIn):
    """Workspace 1, with results in table 2 and fixtures in table 3. On the free plan it has its rate limit."""

    def __init__(self, clock=time, *, free_plan=True):
        super().__init__(clock)
        numbers = ("trials", "passed_trials", "latency_ms_p50", "latency_ms_p95", "cost_usd")
        texts = ("run", "case_id", "started_at", "commit", "kind", "outcome", "class_expected", "class_observed")
        # Each column, with the value that it has when none is given.
        self.columns = {
            2: {**dict.fromkeys((*texts, "message"), ""), **dict.fromkeys(numbers, 0)},
            3: {"fixture_id": "", "class_expected": "", "body": None, "owner": ""},
        }
        self.tables, self.page_limit, self.free_plan = {2: {}, 3: {}}, 10_000, free_plan
        self._ids, self._served = itertools.count(1), []

    @property
    def config(self):
        return f'[xano]\nurl = "{self.url}"\nworkspace = 1\nresults_table = 2\nfixtures_table = 3\n'

    def put(self, table, values, number=None):
        """Unknown columns are dropped silently."""
        number = number or next(self._ids)
        given = {name: values.get(name) for name in self.columns[table] if values.get(name) is not None}
        self.tables[table][number] = {"id": number, **self.columns[table], **copy.deepcopy(given)}
        return self.tables[table][number]

    def answer(self, request):
        if request.headers.get("Authorization") != f"Bearer {XANO_TOKEN}":
            return 401, {"code": "ERROR_CODE_UNAUTHORIZED", "message": "Invalid token."}
        self._served = [moment for moment in self._served if moment > self.clock.time() - 20]
        if self.free_plan and len(self._served) >= 10:
            return 429, {"code": "ERROR_CODE_TOO_MANY_REQUESTS", "message": "10 requests per 20 seconds"}
        self._served.append(self.clock.time())
        found = re.fullmatch(r"/api:meta/workspace/1/table/([23])/content(?:/(\w+))?", request.path)
        table, rest = (int(found[1]), found[2] or "") if found else (2, "?")
        rows, body = self.tables[table], request.body
        match request.method, rest:
            case "GET", "":
                return self._page(list(rows.values()), request.query)
            case "POST", "search":
                wanted = [pair for condition in body["search"] for pair in condition.items()]
                return self._page([row for row in rows.values() if all(pair in row.items() for pair in wanted)], body)
            case "POST", "":
                return 200, self.put(table, body)
            case "POST", "bulk":
                return 200, [self.put(table, item)["id"] for item in body["items"]]
            case method, number if number.isdigit() and int(number) in rows:
                if method == "DELETE":
                    del rows[int(number)]
                    return 200, "null"
                return 200, self.put(table, body, int(number)) if method == "PUT" else rows[int(number)]
        return 404, {"code": "ERROR_CODE_NOT_FOUND", "message": "Unable to locate request."}

    def _page(self, rows, asked):
        size, page = int(asked.get("per_page", 50)), int(asked.get("page", 1))
        if size > 10_000:
            return 400, {"code": "ERROR_CODE_INPUT_ERROR", "message": "per_page is at most 10000"}
        size = min(size, self.page_limit)
        later = page + 1 if page * size < len(rows) else None
        items = rows[(page - 1) * size : page * size]
        return 200, {"items": items, "curPage": page, "nextPage": later, "prevPage": page - 1 or None}
