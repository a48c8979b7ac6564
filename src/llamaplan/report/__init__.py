"""Results as terminal output, JSON, Markdown, HTML and charts."""
