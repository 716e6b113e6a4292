"""The conversation with `codex app-server`, which reports the hook firings that `codex exec --json` leaves out."""

from __future__ import annotations

import base64
import concurrent.futures
import posixpath
import re
import threading
import time
from collections import Counter
from collections.abc import Callable
from typing import NamedTuple

from dryrig.agents.clis.codex.driver import hook_recorder
from dryrig.agents.clis.codex.driver.app_server import AppServer, RpcError, ServerStopped
from dryrig.agents.clis.codex.driver.inventory import CodexInventory
from dryrig.agents.clis.codex.driver.launch import CodexSetup
from dryrig.agents.clis.codex.driver.names import CodexNames
from dryrig.agents.clis.codex.driver.permissions import only_reads
from dryrig.agents.clis.codex.hooks.session_file import model_items
from dryrig.agents.driver import RunContext
from dryrig.agents.errors import AgentRunError, PluginRejected
from dryrig.agents.json_lines import Message
from dryrig.core.events import Prompt
from dryrig.files.documents import display_path
from dryrig.llm.script import Call
from dryrig.llm.wires import responses
from dryrig.sandbox.process import ChildProcess

# Codex itself lets a Stop hook block for ever.
MAX_BLOCKED_STOPS = 10

# How long a subagent's first request waits for Codex to say which call started it.
_IDENTIFY_SECONDS = 10.0
# After the last turn: how long async hooks get to start, and to end.
_ASYNC_START_SECONDS = 0.25
_ASYNC_END_SECONDS = 2.0
_APPROVAL_REQUESTS = ("item/commandExecution/requestApproval", "item/fileChange/requestApproval")
_MODEL_ITEM = "rawResponseItem/completed"
_SLASH_COMMAND = re.compile(r"/([^\s/]+)(?!\S)")
_NEW_SESSION_COMMANDS = ("clear", "new", "reset", "resume", "fork")


class ServerMessage(NamedTuple):
    """A notification or request of Codex, with its time in the run."""

    at_ms: float
    method: str
    params: Message


class CodexConversation:
    """Starts a thread, sends the prompts, records what Codex reports, and answers its questions."""

    def __init__(
        self, run: RunContext, setup: CodexSetup, inventory: CodexInventory, names: CodexNames, resumes: str = ""
    ) -> None:
        self.messages: list[ServerMessage] = []
        self.prompts: list[Prompt] = []
        self.thread = ""
        # How each turn of the main thread ended.
        self.turns: list[Message] = []
        self.setup_errors: list[AgentRunError] = []
        # By id: the model's calls, the call that started each subagent's thread, and the calls denied permission.
        self.calls: dict[str, Call] = {}
        self.spawned_by: dict[str, str] = {}
        self.declined: set[str] = set()
        # The turns that reached `MAX_BLOCKED_STOPS`, and get no further answer from the model.
        self.capped_turns: set[str] = set()
        self.unplayed: list[str] = []
        self._run, self._setup, self._inventory, self._names = run, setup, inventory, names
        # The id of the thread to resume, if any.
        self._resumes = resumes
        self._busy_threads: set[str] = set()
        self._open_items: dict[str, Message] = {}
        self._blocks: Counter[tuple[str | None, str]] = Counter()
        self._spawned = threading.Condition()

    def run(self, child: ChildProcess, should_stop: Callable[[], bool]) -> None:
        self._server = AppServer(child, self._handle, should_stop)
        try:
            self._start_thread()
            self.setup_errors += map(AgentRunError, self._inventory.problems())
            if self.setup_errors:
                return
            for text in self._run.spec.prompt:
                self._run_turn(text)
            self._wait_for_async_hooks()
            if self._resumes:
                self._read_model_items()
            if any(item["type"] == "commandExecution" for item in self._open_items.values()):
                self._run.workspace.truncated.add("processes-killed")
            self._server.shut_down()
        except RpcError as error:
            reason = self._inventory.with_user_paths(str(error))
            self.setup_errors.append(AgentRunError(f"Codex rejected the run: {reason}", reasons=[reason]))
        except PluginRejected as error:
            self.setup_errors.append(error)
        except ServerStopped:
            pass
        finally:
            self._server.cancel_pending()

    def of(self, method: str) -> list[ServerMessage]:
        return [message for message in self.messages if message.method == method]

    def read_file(self, path: str) -> str | None:
        """Return a file's text. Codex reads it, so a link that the run made leads no further than the run can go."""
        answer = self._request_about("fs/readFile", path)
        return base64.b64decode(answer["dataBase64"]).decode(errors="replace") if answer else None

    def last_folder(self) -> str:
        """Return where the main agent's last `cd` led, or "" if that folder is gone."""
        path = f"{self._run.workspace.logs[1]}/{hook_recorder.LAST_FOLDER}-{self.thread}"
        folder = (self.read_file(path) or "").removesuffix("\n")
        return folder if folder and self._request_about("fs/getMetadata", folder) else ""

    def _request_about(self, method: str, path: str) -> Message | None:
        try:
            return dict(self._server.request(method, {"path": path}).result(self._run.spec.timeout))
        except (RpcError, TimeoutError, concurrent.futures.CancelledError):
            return None

    def wait_for_spawn(self, thread: str) -> str | None:
        """Return the id of the call that started a subagent's thread. The model server's threads call this."""
        with self._spawned:
            return self._spawned.wait_for(lambda: self.spawned_by.get(thread), _IDENTIFY_SECONDS)

    def _start_thread(self) -> None:
        call, setup, inventory, workspace = self._server.call, self._setup, self._inventory, self._run.workspace
        cwd = workspace.inner_project
        client = {"clientInfo": {"name": "dryrig", "version": "1"}, "capabilities": {"experimentalApi": True}}
        inventory.version = call("initialize", client)["userAgent"].partition("/")[2].partition(" ")[0]
        self._server.send({"method": "initialized"})
        setup.write_full_config()
        for install in setup.installs:
            try:
                call("plugin/install", {"marketplacePath": install.listing, "pluginName": install.name})
            except RpcError as error:
                reason = inventory.with_user_paths(str(error))
                summary = f"Codex did not load the plugin {display_path(install.root)}: {reason}"
                raise PluginRejected(summary, reasons=[reason]) from None
        config = call("config/read", {"cwd": cwd, "includeLayers": True})
        hooks = call("hooks/list", {"cwds": [cwd]})["data"][0]
        skills = call("skills/list", {"cwds": [cwd]})["data"][0]
        inventory.record_loaded(config, hooks, skills)
        # Earlier warnings are about the configuration that Codex started with.
        first_relevant = len(self.messages)

        logs = workspace.logs[1]
        script = hook_recorder.script(inventory.commands, inventory.unreported, logs, setup.user_bash_env)
        workspace.write_log(hook_recorder.SCRIPT, script.encode(errors="replace"))
        workspace.watch_config()
        if self._resumes:
            # Installing the plugins again is no write of the resumed session.
            workspace.changes.watch_again()
        mcp_approval = setup.mcp_approval_config(config["config"].get("mcp_servers") or {})
        options = {
            "cwd": cwd,
            "approvalPolicy": setup.permissions.policy,
            "sandbox": setup.permissions.sandbox,
            "config": {"bypass_hook_trust": True, **mcp_approval},
            "experimentalRawEvents": True,
        }
        if self._resumes:
            started = call("thread/resume", {**options, "threadId": self._resumes, "excludeTurns": True})
        else:
            started = call("thread/start", options)
        self.thread = started["thread"]["id"]
        inventory.model, inventory.provider = started["model"], started["modelProvider"]
        inventory.record_servers(self._wait_for_servers())
        for _, method, params in self.messages[first_relevant:]:
            warning = str(params.get("message") or params.get("summary"))
            if method in ("warning", "configWarning") and warning not in inventory.warnings:
                inventory.warnings.append(warning)

    def _wait_for_servers(self) -> list[Message]:
        """Return the status of each MCP server once it has started. The first request would wait only a second."""
        listing = {"threadId": self.thread, "detail": "toolsAndAuthOnly"}
        servers: list[Message] = self._server.call("mcpServerStatus/list", listing)["data"]
        # The listing starts a copy of each server, which may be ready before the one that the conversation uses.
        starting = {server["name"]: server for server in servers if server.get("runtimeStatus") == "starting"}

        def outcomes() -> dict[str, Message]:
            updates = (message.params for message in self.of("mcpServer/startupStatus/updated"))
            return {new["name"]: new for new in updates if new["name"] in starting and new["status"] != "starting"}

        self._server.run_until(lambda: len(outcomes()) == len(starting))
        for name, outcome in outcomes().items():
            starting[name]["runtimeStatus"] = "connected" if outcome["status"] == "ready" else outcome["status"]
            starting[name]["toolsError"] = starting[name].get("toolsError") or outcome.get("error")
        return servers

    def _run_turn(self, text: str) -> None:
        self.prompts.append(Prompt(at_ms=self._run.elapsed_ms(), text=text))
        match = _SLASH_COMMAND.match(text)
        command = match[1] if match else ""
        if command and (skill := self._names.skill(command)):
            text = f"${skill}{text.removeprefix(f'/{command}')}"
            command = ""
        elif command in _NEW_SESSION_COMMANDS:
            self.unplayed.append(f"dryrig holds one conversation with Codex, so it cannot send /{command}")
        elif command and command != "compact":
            self._run.notes.append(f"Codex has no skill or command {command}, so /{command} was sent as plain text")
        self._busy_threads.add(self.thread)
        if command == "compact":
            self._server.call("thread/compact/start", {"threadId": self.thread})
        else:
            self._server.call("turn/start", {"threadId": self.thread, "input": [{"type": "text", "text": text}]})
        self._server.run_until(lambda: not self._busy_threads)

    def _read_model_items(self) -> None:
        """Take the model's items from the session files, since Codex reports them only for a thread that it started."""
        reported = {message.params["threadId"] for message in self.of(_MODEL_ITEM)}
        for thread in (self.thread, *self.spawned_by):
            if thread in reported:
                continue
            path = self._server.call("thread/read", {"threadId": thread})["thread"]["path"]
            content = base64.b64decode(self._server.call("fs/readFile", {"path": path})["dataBase64"])
            for at, item in model_items(content):
                # A subagent's file may start with a copy of its parent's conversation.
                is_copy = item["type"] in responses.CALL_ITEMS and item.get("call_id") in self.calls
                if at >= self._run.started_at and not is_copy:
                    params = {"threadId": thread, "item": item}
                    self._handle({"method": _MODEL_ITEM, "params": params, "emittedAtMs": at * 1000})

    def _wait_for_async_hooks(self) -> None:
        """Give async hooks time to end. Codex kills them as it exits, and the last may not even have started."""
        inventory, logs = self._inventory, self._run.workspace.logs[0]
        if not any(hook.get("async") for hook in inventory.hooks):
            return
        indexes = [index for index, command in enumerate(inventory.commands) if command in inventory.unreported]
        started_at = time.monotonic()

        def is_done() -> bool:
            waited = time.monotonic() - started_at
            if waited > _ASYNC_END_SECONDS:
                return True
            return waited > _ASYNC_START_SECONDS and hook_recorder.have_ended(logs, indexes)

        self._server.run_until(is_done)

    def _handle(self, message: Message) -> None:
        method, params = message["method"], message.get("params") or {}
        if method.lower().endswith("delta"):
            return
        emitted_at = message["emittedAtMs"] / 1000 if "emittedAtMs" in message else None
        self.messages.append(ServerMessage(self._run.elapsed_ms(emitted_at), method, params))
        thread, item = params.get("threadId", ""), params.get("item", {})
        if "id" in message:
            self._answer(message["id"], method, params)
        elif method == _MODEL_ITEM and item["type"] in responses.CALL_ITEMS and item.get("call_id"):
            self.calls[item["call_id"]] = responses.call_in(item)
        elif method == "item/started":
            self._open_items[item["id"]] = item
        elif method == "item/completed":
            self._open_items.pop(item["id"], None)
            self._record_spawn(item)
        elif method == "turn/started":
            self._busy_threads.add(thread)
        elif method in ("turn/completed", "thread/closed"):
            self._busy_threads.discard(thread)
            if thread == self.thread and "turn" in params:
                self.turns.append(params["turn"])
        elif method == "hook/completed" and params["run"]["status"] == "blocked":
            self._blocks[params.get("turnId"), params["run"]["id"]] += 1
            is_stop = params["run"]["eventName"] in ("stop", "subagentStop")
            if is_stop and self._blocks[params["turnId"], params["run"]["id"]] == MAX_BLOCKED_STOPS:
                self.capped_turns.add(params["turnId"])

    def _record_spawn(self, item: Message) -> None:
        if item["type"] == "subAgentActivity" and item["kind"] == "started":
            children = [item["agentThreadId"]]
        elif item.get("tool") == "spawnAgent" and "senderThreadId" in item:
            children = item["receiverThreadIds"]
        else:
            return
        ended = {message.params["threadId"] for message in self.of("turn/completed")}
        with self._spawned:
            self.spawned_by |= dict.fromkeys(children, item["id"])
            self._busy_threads |= set(children) - ended
            self._spawned.notify_all()

    def _answer(self, request_id: object, method: str, params: Message) -> None:
        """Answer as the user would. Any other request is cancelled or gets an error, so that Codex does not wait."""
        meta = params.get("_meta") or {}
        items = self._open_items.values()
        if method in _APPROVAL_REQUESTS:
            asked_about = [item for item in items if item["id"] == params["itemId"]]
            self._answer_approval(request_id, "decision", asked_about, params)
        elif method != "mcpServer/elicitation/request":
            self._server.send({"id": request_id, "error": {"code": -32601, "message": "nobody is here to answer"}})
        elif meta.get("codex_approval_kind") == "mcp_tool_call":
            tool = (params["serverName"], meta.get("tool_name"))
            asked_about = [item for item in items if (item.get("server"), item.get("tool")) == tool]
            self._answer_approval(request_id, "action", asked_about, params)
        else:
            self._server.send({"id": request_id, "result": {"action": "cancel"}})

    def _answer_approval(self, request_id: object, answer_key: str, items: list[Message], params: Message) -> None:
        calls = self._names.calls_in_item(items[-1]) if items else []
        folder = params.get("cwd") or self._names.cwd
        is_preapproved = bool(calls) and all(self._is_preapproved(call, folder) for call in calls)
        is_accepted = is_preapproved or self._setup.permissions.user_allows
        if not is_accepted:
            self.declined.update(item["id"] for item in items)
        delay = 0.0 if is_preapproved else self._run.spec.permission_delay
        self._server.send({"id": request_id, "result": {answer_key: "accept" if is_accepted else "decline"}}, delay)

    def _is_preapproved(self, call: Call, folder: str) -> bool:
        """Return whether the call needs nobody's permission."""
        aliases = [alias for alias, tool in self._names.tool_aliases.items() if tool == call.tool]
        readable = [self._names.cwd, *map(posixpath.dirname, self._names.skills.values())]
        is_read = call.tool == "Bash" and only_reads(call.input["command"], folder, readable)
        return is_read or self._setup.permissions.allows(call, aliases)
