"""Settings to the device of each tensor, and back."""
