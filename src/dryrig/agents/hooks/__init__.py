"""The hook engine. It knows no CLI: each CLI's profile describes its hooks."""
