"""The version of dryrig."""

__version__ = "0.1.0"
