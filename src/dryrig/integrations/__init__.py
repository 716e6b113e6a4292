"""Sending a run's result to GitHub, Slack and Xano."""
