"""Machines as TOML files and as rows of the corpus."""
