"""One package for each supported CLI. No CLI imports another."""
