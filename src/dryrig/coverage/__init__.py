"""What a suite's cases reach: components, matchers, permission rules and the lines of hooks."""
