"""GGUF files: their headers, shards and names."""
