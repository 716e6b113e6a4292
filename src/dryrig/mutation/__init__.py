"""`dryrig mutate`: breaks a copy of a plugin in many small ways, to see which of them its cases notice."""
