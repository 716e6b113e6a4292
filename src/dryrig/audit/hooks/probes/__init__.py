"""Choosing events for a hook and running it on them. The runs are collected in a `HookRecord`."""
