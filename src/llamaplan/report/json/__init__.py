"""Results as the JSON that the command line and the page promise. Keys are only ever added."""
