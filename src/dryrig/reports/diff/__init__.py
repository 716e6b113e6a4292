"""A diff as a report: for the terminal, as Markdown, as HTML and as JSON."""
