"""The checks that apply to any target: output, graded text, latency and custom functions."""
