"""A whole machine from what is known of its parts, each filling the others' gaps."""
