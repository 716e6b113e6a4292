"""The HTTP layer: one client, one retry policy, URL checks, and secrets in URLs."""
