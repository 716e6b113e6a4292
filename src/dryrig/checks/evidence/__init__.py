"""The guards against false passes.

A check that something did not happen passes only if the attempt took place and was observed in full. The check states
its claim as an `Absence`, and `gaps.require_evidence` looks for reasons why the trace cannot support that claim.
"""
