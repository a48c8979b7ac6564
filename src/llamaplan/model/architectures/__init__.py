"""What each architecture's tensors and caches are, from its metadata or its config."""
