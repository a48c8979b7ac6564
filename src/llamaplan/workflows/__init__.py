"""The public verbs, a file each: they join detection, store and engine to the pure parts."""
