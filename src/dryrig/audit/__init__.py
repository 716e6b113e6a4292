"""Finding what is silently broken in a plugin, project or marketplace, with no test written."""
