"""Fit the constants to measurements, and validate them."""
