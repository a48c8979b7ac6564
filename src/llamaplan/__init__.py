"""Predict, plan, measure and tune llama.cpp."""
