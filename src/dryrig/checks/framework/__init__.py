"""What every check is built on: the `Check` base class, and the types of its arguments."""
