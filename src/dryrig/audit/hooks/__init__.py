"""The audit of hooks.

`static_analysis/` reads a hook's code, `probes/` chooses events and runs the hook on them, and `detectors/`
turns the code and the runs into findings. `api.py` connects them.
"""
