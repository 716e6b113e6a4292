"""The guards against false passes. A check that something did not happen states its claim as an `Absence`."""
