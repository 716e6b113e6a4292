"""The instrument, which runs inside a hook's interpreter as the package `_dryrig`.

It works on Python 3.8 and later. It imports only modules that are built in or loaded at start-up, because others take
time, and because the hook may have its own with the same name.
"""
