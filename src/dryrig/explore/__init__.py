"""The explorer: it runs a hook instrumented, and searches for inputs that reach the rest of its code."""
