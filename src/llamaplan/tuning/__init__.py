"""Spend a budget of real runs well, and confirm the winner."""
