"""Regular expressions: lazy compilation, time limits and checks for common mistakes."""
