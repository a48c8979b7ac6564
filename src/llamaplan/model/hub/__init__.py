"""Models on Hugging Face, read without their weights."""
