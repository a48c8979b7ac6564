"""A result's command as a file that starts it: a module for each form, quoted by its rules."""
