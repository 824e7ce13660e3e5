"""From data to terminal text, Markdown, HTML and JSON."""
