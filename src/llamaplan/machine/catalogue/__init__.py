"""The CPUs and GPUs that are known by name."""
