"""The audit of hooks.

`static_analysis/` reads a hook's code, `schedule.py` has the explorer run it, and `detectors/`
turns the code and the runs into findings. `api.py` connects them.
"""
