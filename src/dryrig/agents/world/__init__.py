"""The world of a test: the files, repository, home and fakes that a hook or an agent finds around it."""
