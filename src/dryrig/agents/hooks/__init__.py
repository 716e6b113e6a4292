"""The hook engine. It knows no CLI: a `HookDialect` describes each CLI's hooks.

`HookRunner` takes an event through `payloads`, `matching` and `output`, and `precedence` then combines the effects of
several hooks. Events, fields and tools have their `portable` names throughout.
"""
