"""Secrets: recognising them by name or format, and masking them."""
