"""One conversation with `codex app-server`, which reports the hook firings that `codex exec --json` leaves out."""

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

from dryrig.agents.clis.codex.config_folder import CONFIG_FOLDER
from dryrig.agents.clis.codex.driver import tap
from dryrig.agents.clis.codex.driver.channel import Channel, Ended, Message, Refused
from dryrig.agents.clis.codex.driver.inventory import Inventory
from dryrig.agents.clis.codex.driver.names import Names
from dryrig.agents.clis.codex.driver.permissions import only_reads
from dryrig.agents.clis.codex.driver.setup import Setup
from dryrig.agents.spec import AgentSpec
from dryrig.core.events import Prompt
from dryrig.core.trace import LEFT_RUNNING
from dryrig.files.documents import display_path
from dryrig.llm.script import Call
from dryrig.llm.wires import responses
from dryrig.sandbox.process import Child

# Codex itself lets a Stop hook refuse for ever.
MAX_REFUSED_STOPS = 10

# How long a subagent's first request waits for Codex to say which call started it.
_IDENTIFY_SECONDS = 10.0
_ASYNC_START_SECONDS, _ASYNC_END_SECONDS = 0.25, 2.0
_APPROVALS = ("item/commandExecution/requestApproval", "item/fileChange/requestApproval")
_SLASH_COMMAND = re.compile(r"/([^\s/]+)(?!\S)")
_NEW_SESSION = ("clear", "new", "reset", "resume", "fork")


class Heard(NamedTuple):
    at_ms: float
    method: str
    params: Message


class Dialogue:
    def __init__(self, spec: AgentSpec, names: Names) -> None:
        self.heard: list[Heard] = []
        self.prompts: list[Prompt] = []
        # How each turn of the main thread ended.
        self.endings: list[Message] = []
        self.thread = ""
        # Why Codex got no prompt.
        self.refusals: list[str] = []
        self.plugin_refusal = ""
        # The calls that the model asked for, and for each subagent's thread the call that started it.
        self.calls: dict[str, Call] = {}
        self.spawned_by: dict[str, str] = {}
        self.unplayed: list[str] = []
        self.declined: set[str] = set()
        # The turns that get no further answer from the model.
        self.capped: set[str] = set()
        self.started_at = time.time()
        self._spec, self._names = spec, names
        self._busy: set[str] = set()
        self._begun: dict[str, Message] = {}
        self._refused_stops: Counter[str] = Counter()
        self._spawned = threading.Condition()

    def hold(self, child: Child, setup: Setup, inventory: Inventory, should_stop: Callable[[], bool]) -> None:
        """Run the whole conversation, until Codex ends or passes a limit, or `should_stop` says so."""
        self._setup, self._channel = setup, Channel(child, self._hear, should_stop)
        try:
            self._start(inventory)
            self.refusals += inventory.problems()
            if not self.refusals:
                for text in self._spec.prompt:
                    self._turn(text)
                self._let_async_hooks_end(inventory)
                if any(item["type"] == "commandExecution" for item in self._begun.values()):
                    setup.workspace.note(LEFT_RUNNING)
                self._channel.hang_up()
        except Refused as refusal:
            self.refusals.append(f"Codex refused the run: {refusal}")
        except Ended:
            pass
        finally:
            self._channel.abandon()

    def read_file(self, path: str) -> str | None:
        """Codex reads it, so a link that the run made leads no further than the run itself can go."""
        answer = self._ask_about("fs/readFile", path)
        return base64.b64decode(answer["dataBase64"]).decode(errors="replace") if answer else None

    def last_folder(self) -> str:
        """Where the main agent's last `cd` led, if that folder is still there."""
        path = f"{self._setup.workspace.inner_state}/{tap.LAST_FOLDER}-{self.thread}"
        folder = (self.read_file(path) or "").removesuffix("\n")
        return folder if folder and self._ask_about("fs/getMetadata", folder) else ""

    def _ask_about(self, method: str, path: str) -> Message | None:
        try:
            return dict(self._channel.post(method, {"path": path}).result(self._spec.timeout))
        except (Refused, TimeoutError, concurrent.futures.CancelledError):
            return None

    def call_behind(self, thread: str) -> str | None:
        """The id of the call that started a subagent. It is asked for on the thread of a request."""
        with self._spawned:
            return self._spawned.wait_for(lambda: self.spawned_by.get(thread), _IDENTIFY_SECONDS)

    def covers(self, call: Call, folder: str) -> bool:
        """Whether the call needs nobody's permission."""
        aliases = [alias for alias, tool in self._names.tool_aliases.items() if tool == call.tool]
        readable = [self._names.cwd, *map(posixpath.dirname, self._names.skills.values())]
        is_read = call.tool == "Bash" and only_reads(call.input["command"], folder, readable)
        return is_read or self._setup.permissions.allows(call, aliases)

    def _start(self, inventory: Inventory) -> None:
        call, setup, cwd = self._channel.call, self._setup, self._names.cwd
        client = {"clientInfo": {"name": "dryrig", "version": "1"}, "capabilities": {"experimentalApi": True}}
        inventory.version = call("initialize", client)["userAgent"].partition("/")[2].partition(" ")[0]
        self._channel.send({"method": "initialized"})
        setup.configure()
        for install in setup.installs:
            try:
                call("plugin/install", {"marketplacePath": install.listing, "pluginName": install.name})
            except Refused as refusal:
                self.refusals.append(f"Codex did not load the plugin {display_path(install.root)}: {refusal}")
                self.plugin_refusal = str(refusal)
                raise Ended from None
        read = call("config/read", {"cwd": cwd, "includeLayers": True})
        inventory.take_config(read)
        inventory.take_hooks(call("hooks/list", {"cwds": [cwd]})["data"][0])
        inventory.take_skills(call("skills/list", {"cwds": [cwd]})["data"][0])
        # What Codex said until now is about the configuration that it started with.
        state, since = setup.workspace.inner_state, len(self.heard)
        setup.write(tap.SCRIPT, tap.script(inventory.commands, inventory.unreported, state, setup.callers_bash_env))
        setup.workspace.watch_config(CONFIG_FOLDER)
        # Codex's own sandbox cannot be nested in ours.
        thread = {"cwd": cwd, "approvalPolicy": setup.permissions.policy, "sandbox": "danger-full-access"}
        config = {"bypass_hook_trust": True, **setup.asking_about_mcp(read["config"].get("mcp_servers") or {})}
        started = call("thread/start", {**thread, "config": config, "experimentalRawEvents": True})
        self.thread, inventory.model, inventory.provider = (
            started["thread"]["id"],
            started["model"],
            started["modelProvider"],
        )
        inventory.take_servers(self._started_servers())
        inventory.take_warnings(one.params for one in self.heard[since:] if one.method in ("warning", "configWarning"))

    def _started_servers(self) -> list[Message]:
        """Wait for the MCP servers, which the first request would do for only a second."""
        listing = {"threadId": self.thread, "detail": "toolsAndAuthOnly"}
        servers: list[Message] = self._channel.call("mcpServerStatus/list", listing)["data"]
        # The listing starts a copy of each server, which may be ready before the one that the conversation uses.
        late = {server["name"]: server for server in servers if server.get("runtimeStatus") == "starting"}

        def outcomes() -> dict[str, Message]:
            updates = (one.params for one in self.heard if one.method == "mcpServer/startupStatus/updated")
            return {one["name"]: one for one in updates if one["name"] in late and one["status"] != "starting"}

        self._channel.until(lambda: len(outcomes()) == len(late))
        for name, outcome in outcomes().items():
            late[name]["runtimeStatus"] = "connected" if outcome["status"] == "ready" else outcome["status"]
            late[name]["toolsError"] = late[name].get("toolsError") or outcome.get("error")
        return servers

    def _turn(self, text: str) -> None:
        self.prompts.append(Prompt(at_ms=(time.time() - self.started_at) * 1000, text=text))
        command = slash[1] if (slash := _SLASH_COMMAND.match(text)) else ""
        if command and (skill := self._names.skill(command)):
            text, command = f"${skill}{text[len(command) + 1 :]}", ""
        elif command in _NEW_SESSION:
            self.unplayed.append(f"dryrig holds one conversation with Codex, so it cannot send /{command}")
        elif command and command != "compact":
            self._setup.notes.append(f"Codex has no skill or command {command}, so /{command} was sent as plain text")
        self._busy.add(self.thread)
        if command == "compact":
            self._channel.call("thread/compact/start", {"threadId": self.thread})
        else:
            self._channel.call("turn/start", {"threadId": self.thread, "input": [{"type": "text", "text": text}]})
        self._channel.until(lambda: not self._busy)

    def _let_async_hooks_end(self, inventory: Inventory) -> None:
        """Codex kills them as it exits, and that of the last event may not even have started."""
        if any(hook.get("async") for hook in inventory.hooks):
            began, state = time.monotonic(), self._setup.workspace.state
            watched = [index for index, command in enumerate(inventory.commands) if command in inventory.unreported]

            def have_ended() -> bool:
                waited = time.monotonic() - began
                return waited > _ASYNC_END_SECONDS or (waited > _ASYNC_START_SECONDS and tap.have_ended(state, watched))

            self._channel.until(have_ended)

    def _hear(self, message: Message) -> None:
        method, params = message["method"], message.get("params") or {}
        if method.lower().endswith("delta"):
            return
        at = message["emittedAtMs"] / 1000 if "emittedAtMs" in message else time.time()
        self.heard.append(Heard((at - self.started_at) * 1000, method, params))
        thread, item = params.get("threadId", ""), params.get("item", {})
        if "id" in message:
            self._answer(message["id"], method, params)
        elif method == "rawResponseItem/completed" and item["type"] in responses.CALL_ITEMS and item.get("call_id"):
            self.calls[item["call_id"]] = responses.call_in(item)
        elif method == "item/started":
            self._begun[item["id"]] = item
        elif method == "item/completed":
            self._begun.pop(item["id"], None)
            self._note_spawn(item)
        elif method == "turn/started":
            self._busy.add(thread)
        elif method in ("turn/completed", "thread/closed"):
            self._busy.discard(thread)
            self.endings += [params["turn"]] if thread == self.thread and "turn" in params else []
        elif method == "hook/completed":
            self._cap(params)

    def _note_spawn(self, item: Message) -> None:
        children = item["receiverThreadIds"] if item.get("tool") == "spawnAgent" and "senderThreadId" in item else []
        if item["type"] == "subAgentActivity" and item["kind"] == "started":
            children = [item["agentThreadId"]]
        ended = {one.params["threadId"] for one in self.heard if one.method == "turn/completed"} if children else set()
        with self._spawned:
            self.spawned_by |= dict.fromkeys(children, item["id"])
            self._busy |= set(children) - ended
            self._spawned.notify_all()

    def _cap(self, params: Message) -> None:
        run = params["run"]
        if run["eventName"] in ("stop", "subagentStop") and run["status"] == "blocked":
            key = f"{params['turnId']} {run['id']}"
            self._refused_stops[key] += 1
            if self._refused_stops[key] == MAX_REFUSED_STOPS:
                self.capped.add(params["turnId"])

    def _answer(self, request_id: object, method: str, params: Message) -> None:
        """Play the person at the keyboard. Whatever we cannot answer is refused, so that Codex does not wait."""
        about = params.get("_meta") or {}
        is_for_mcp = method == "mcpServer/elicitation/request"
        if method not in _APPROVALS and not (is_for_mcp and about.get("codex_approval_kind") == "mcp_tool_call"):
            refusal = {"error": {"code": -32601, "message": "nobody is here to answer"}}
            self._channel.send({"id": request_id, **({"result": {"action": "cancel"}} if is_for_mcp else refusal)})
            return
        if is_for_mcp:
            wanted = (params["serverName"], about.get("tool_name"))
            items = [one for one in self._begun.values() if (one.get("server"), one.get("tool")) == wanted]
        else:
            items = [one for one in self._begun.values() if one["id"] == params["itemId"]]
        calls = [call for item in items[-1:] for call in self._names.of_item(item)]
        is_covered = bool(calls) and all(self.covers(call, params.get("cwd") or self._names.cwd) for call in calls)
        accepted = is_covered or self._setup.permissions.person_allows
        if not accepted:
            self.declined.update(item["id"] for item in items)
        answer = {"action" if is_for_mcp else "decision": "accept" if accepted else "decline"}
        self._channel.send({"id": request_id, "result": answer}, 0.0 if is_covered else self._spec.permission_delay)
