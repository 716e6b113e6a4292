"""What a change to a plugin or project does to the agent, found by running both versions."""
