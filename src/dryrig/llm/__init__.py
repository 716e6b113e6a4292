"""The models that a run talks to: the scripted model, the relay to a real model, and the judge."""
