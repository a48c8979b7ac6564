"""The public verbs, a file each: they join detection, the store and the engine to the pure parts."""
