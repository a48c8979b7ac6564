"""The levers that a plan weighs: a module for each, and weighing.py for their order."""
