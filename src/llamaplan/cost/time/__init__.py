"""The work of a layout, and the time that it takes."""
