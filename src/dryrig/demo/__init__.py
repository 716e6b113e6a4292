"""What `dryrig demo` runs."""
