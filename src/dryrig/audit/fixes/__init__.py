"""`audit --fix`: tries the edits that findings carry on a copy, and keeps those that a rerun verifies."""
