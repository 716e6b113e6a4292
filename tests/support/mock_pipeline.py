"""A pipeline whose every answer a test decides, on a loopback port."""

import contextlib
import json
import threading
import time
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@dataclass
class Answer:
    """A number among the pieces is a pause in seconds, and an Event is waited for."""

    pieces: list = field(default_factory=list)
    status: int = 200
    headers: dict = field(default_factory=dict)
    # cut: no last chunk. drop: no response. hang_up: a whole response, then a close that no header announces.
    ending: str = "whole"


@dataclass
class Call:
    method: str
    path: str
    headers: dict
    body: dict
    at: float
    port: int


def event(name, data):
    return f"event: {name}\ndata: {data if isinstance(data, str) else json.dumps(data)}\n\n"


def card(template="contact_card", **props):
    props = {"name": "Ada Example", "why": "Backs medtech.", "source": "graph", **props}
    return event("tpl", {"name": template, "templateProps": props})


def crayon(route="find_investors", cards=5, text="Here you are.", more=(), **context):
    context = {"classification": {"class": route, "confidence": 0.9}, "memory": {"context_used": True}, **context}
    return Answer([event("context_append", context), *[event("text", text)] * bool(text), *[card()] * cards, *more])


def fixture(name, query=None, *, thread=None, seeds=None, **keys):
    given = {"query": query or name, "thread_id": thread or name, "user_id": "bot"}
    checks = (
        {}
        if keys.keys() & {"asserts", "checks", "min_results", "differs_from"}
        else {"class_expected": "find_investors"}
    )
    return {"id": name, "input": given | ({"seed_thread_messages": seeds} if seeds else {}), **checks, **keys}


def verdicts(result):
    return {case.id: case.outcome for case in result.cases}


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        with contextlib.suppress(ConnectionError):
            super().handle()

    def serve(self):
        body = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or "{}")
        call = Call(self.command, self.path, dict(self.headers), body, time.monotonic(), self.client_address[1])
        with self.server.lock:
            self.server.calls.append(call)
            answer = self.server.answer(call)
        self.close_connection = answer.ending != "whole"
        if answer.ending == "drop":
            return
        self.send_response(answer.status)
        for name, value in {"Transfer-Encoding": "chunked", **answer.headers}.items():
            self.send_header(name, value)
        self.end_headers()
        for piece in answer.pieces:
            if isinstance(piece, str):
                self.wfile.write(b"%x\r\n%s\r\n" % (len(piece.encode()), piece.encode()))
            elif isinstance(piece, float):
                time.sleep(piece)
            else:
                piece.wait(20)
        if answer.ending != "cut":
            self.wfile.write(b"0\r\n\r\n")
        if answer.ending == "hang_up":
            time.sleep(0.005)

    do_GET = do_POST = do_PUT = serve

    def log_message(self, *_):
        pass


class MockPipeline(ThreadingHTTPServer):
    request_queue_size = 512

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/dispatch"
        self.calls, self.lock = [], threading.Lock()
        self.answer = lambda call: crayon()

    @property
    def queries(self):
        return [call.body["query"] for call in self.calls]

    def answers(self, *answers):
        """In this order, with the last repeated."""
        start = len(self.calls)
        self.answer = lambda call: answers[min(len(self.calls) - start, len(answers)) - 1]

    def by_query(self, **answers):
        self.answer = lambda call: answers.get(call.body["query"]) or crayon()
