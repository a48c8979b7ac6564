"""The best models and quants for a machine, with as few plans as will tell."""
