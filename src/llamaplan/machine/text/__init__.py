"""Hardware as people type it."""
