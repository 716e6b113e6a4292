"""The hook engine. It knows no CLI: a `HookDialect` describes each CLI's hooks.

`HookRunner` takes an event through `payloads`, `matching`, `launch` and `output`, and `precedence` then combines the
effects of several hooks. `run_hook` and `run_guard` are the public entry points.
"""
