"""Functions for modules to share. Modules also reach them through `__utils__`."""
