"""What every check is built on: the `Check` base class, argument types and helpers for messages."""
