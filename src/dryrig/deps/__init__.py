"""`dryrig deps`: the one step that downloads what hooks and servers need. `agents.dependencies` uses the result."""
