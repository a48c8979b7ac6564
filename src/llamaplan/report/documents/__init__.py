"""A result as a document to share: one HTML file, or Markdown for a forum."""
