"""What this machine is, from its system, its drivers and the engine's device list."""
