"""`install: true`: a plugin as its users get it, from git, through a marketplace, in the CLI's cache."""
