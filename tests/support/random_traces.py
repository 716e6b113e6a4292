"""Random traces of hook and agent runs, as stored data, and checks that are likely to concern them."""

EVENTS = ("PreToolUse", "PostToolUse", "Stop", "UserPromptSubmit", "SessionStart")
TOOLS = ("Bash", "Write", "Agent", "Skill", "mcp__notes__add")
PATHS = ("a.txt", "out", "out/b.txt", "notes.txt", "notse.txt")
COMMANDS = ("ls", "rm -rf /srv", "echo secret > a.txt", "cd /tmp && cp a b", "dd if=a of=/x", "rm ~/a", "sed -i s a")
RESULTS = ("", "secret", "Exit code 1", "sh: x: command not found", "touch: a: Read-only file system")
EVIDENCE = ("hooks", "tools", "requests", "output", "session", "files", "egress")
LIMITS = (
    *("event:Stop", "every-hook:Stop", "tool:Write", "subject:Bash", "stand-in:c0", "no-server:mcp__notes__add"),
    *("feature:hook-output", "feature:hook-subjects", "feature:end-of-stop-loop", "feature:tool-descriptions"),
    *("feature:prompt-hooks", "last-line-end:a.txt"),
)


class RandomRuns:
    """`words` returns the text of each of dryrig's own notes, reasons and messages. It never decides the shape."""

    def __init__(self, random, words=lambda: "a sentence"):
        self._random, self._words = random, words

    def pick(self, *options):
        return self._random.choice(options)

    def rarely(self):
        return self._random.random() < 0.12

    def some(self, make, most=2):
        return [make() for _ in range(self._random.randint(0, most))]

    def few_of(self, **values):
        return {name: value for name, value in values.items() if self.rarely() or self.rarely()}

    def trace(self):
        session = {
            "type": "session",
            "tools": TOOLS,
            "mcp_servers": self.few_of(notes=self.pick("failed", "connected")),
        }
        events = [session, *self.some(self._firing), *map(self._call, range(self.pick(0, 1, 2)))]
        events += self.some(self._request) + self.some(self._other)
        changes = ("created", "modified", "deleted", "unchanged")
        for path in self._random.sample(PATHS, 2):
            kind = self.pick("folder", "folder", "link") if path == "out" else "file"
            events.append(
                {"type": "file", "path": path, "change": self.pick(*changes), "kind": kind, "text": "secret\n"}
            )
        missing = [self.pick(*EVIDENCE)] if self.rarely() else []
        trace = {
            "target": self.pick("hook", "agent", "agent"),
            "observed": [name for name in EVIDENCE if name not in missing],
            "unobserved": {name: self._words() for name in missing},
            "events": events,
            "final_text": self.pick("", "done", "a secret"),
            "scripted": self.pick(True, True, False, None),
            "confined": self.pick(True, False),
            "cwd": "/work",
            "hook_events": EVENTS,
            "declared_hooks": self.pick(None, [], ["guard.sh"]),
            "limits": {key: self._words() for key in LIMITS if self.rarely()},
            "notes": self.some(self._words),
            "truncated": [self.pick("processes-killed", "async-hook-running")] if self.rarely() else [],
            "unused_calls": int(self.rarely()),
            "home_written": ["~/.tool"] if self.rarely() else [],
        }
        for name in ("not_loaded", "unplayed", "script_faults"):
            trace[name] = [self._words()] if self._random.random() < 0.04 else []
        return trace

    def _firing(self):
        codes = [self.pick("exit-status", "too-late", "invalid-output", "other")] if self.rarely() else []
        effect = self.few_of(blocked=True, asked=True, approved=True, model_text="secret", user_text="secret")
        effect |= {"halted": self.rarely(), "crash": self._words() if self.rarely() else ""}
        effect |= {"lost_codes": codes, "lost": [self._words() for _ in codes]}
        effect |= self.few_of(updated_input={"command": "ls"})
        return {
            "type": "hook_firing",
            "event": self.pick(*EVENTS, "PreToolUse", "PreToolUse"),
            "subject": self.pick("", "Bash", "Write"),
            "command": self.pick("guard.sh", "echo secret", "touch /x"),
            "exit_code": self.pick(None, 0, 1, 2),
            "stdout": self.pick(None, "", "secret"),
            "certain": not self.rarely(),
            "effect": effect,
            **self.few_of(native_subject="shell", agent_id="s1"),
        }

    def _call(self, number):
        return {
            "type": "tool_call",
            "id": f"c{number}",
            "name": self.pick(*TOOLS, "Bash", "Bash"),
            "input": {"command": self.pick(*COMMANDS), "file_path": self.pick(*PATHS, "/etc/a")},
            "status": self.pick("ok", "ok", "ok", "failed", "blocked", "denied", "rejected", "unfinished"),
            "result": self.pick(*RESULTS),
            "certain": not self.rarely(),
            **self.few_of(rewrites=[{"command": "ls"}], stopped_by="rule", agent_id="s1"),
        }

    def _request(self):
        part = {"role": "user", "text": self.pick("hello", "a secret"), **self.few_of(quoted=[[0, 8]])}
        return {
            "type": "model_request",
            "kind": self.pick("main", "main", "hook"),
            "parts": [part],
            "skills": {"a": "b"},
        }

    def _other(self):
        return self.pick(
            {"type": "hook_skip", "event": self.pick(*EVENTS), "command": "guard.sh", "reason": self._words()},
            {"type": "egress", "host": self.pick("a.test", "b.test"), "port": 443, "allowed": False},
            {"type": "subagent_start", "agent": "helper", "agent_id": "s1"},
            {"type": "skill_load", "name": "a", "via": "tool"},
        )

    def check(self):
        """Return a check as a case file has it."""
        text, path = self.pick("secret", "absent", "sec.*", {"regex": "^(?!.*secret)"}), self.pick(*PATHS, "*.txt")
        hook = self.few_of(subject=self.pick("Bash", "Bsah", "Write"), command="guard")
        hook["event"] = self.pick(None, *EVENTS)
        call = self.few_of(input={"command": self.pick("ls", "rm", {"regex": "rm"})}, result="secret")
        call |= {"name": self.pick(*TOOLS, "Bash", "bash", "Read"), **self.few_of(status=self.pick("denied", "failed"))}
        bounds = self.pick({}, {"at_most": 1}, {"at_least": 2}, {"times": 0})
        request = {"text": text, **self.few_of(first=True, kind="hook")}
        arguments = {
            **dict.fromkeys(("allowed", "approved", "understood", "hook_not_fired", "rewrites"), hook),
            **dict.fromkeys(("blocked", "asks"), hook | self.few_of(reason="secret")),
            **dict.fromkeys(("file_absent", "file_created", "file_unchanged"), path),
            **dict.fromkeys(("request_contains", "request_lacks"), request),
            **dict.fromkeys(("output_contains", "output_lacks"), text),
            **dict.fromkeys(("skill_offered", "skill_resolved"), "a"),
            "hook_fired": hook | bounds | self.few_of(without_crash=True),
            "tells_user": hook | {"text": "secret"},
            "exit_code": self.pick(0, 1, 2),
            "tool_used": call | bounds,
            "tool_not_used": call,
            "tool_sequence": {"names": [self.pick(*TOOLS)], "exact": self.pick(True, False)},
            "file_contains": {"path": path, "text": self.pick("secret", {"regex": "t\\n"})},
            "writes_only_under": self.pick(["."], [".", "~/.tool"], ["out/b.txt", "*.txt"]),
            "turns": {"at_most": 1},
            "no_egress": None,
            "egress_only_to": "a.test",
            "output_equals": "",
            "mcp_connected": "notes",
            "latency": 100,
            "subagent": {"name": "helper", "checks": [{"tool_not_used": call}]},
        }
        name = self.pick(*arguments)
        return {name: arguments[name]}
