"""The steps of action.yml that audit and diff a plugin, and report on it."""
