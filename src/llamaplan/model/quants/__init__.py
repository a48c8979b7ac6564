"""Tensor types, quant names, and which tensor of a file has which type."""
