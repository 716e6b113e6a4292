"""The machinery that all dialects share to turn an HTTP response into an `Answer`. It starts at `reader`."""
