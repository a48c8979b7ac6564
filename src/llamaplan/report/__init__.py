"""Results as terminal output, JSON, Markdown, HTML, charts and launcher files."""
