"""External services: publishing a run to GitHub, Slack and Xano, and syncing fixtures with a table."""
