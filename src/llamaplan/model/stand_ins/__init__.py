"""Files with a model's shapes and made-up weights, whole or as a slice."""
