"""The diff of all that is not the run of a command hook: skills, agents, rules, settings, servers and requests."""
