from team import down_url, team  # noqa: F401
