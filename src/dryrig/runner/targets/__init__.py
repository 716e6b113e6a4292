"""The things that cases run against. `base` has the protocol, and each other module implements it."""
