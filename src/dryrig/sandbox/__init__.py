"""Starting, limiting, confining and cleaning up other programs."""
