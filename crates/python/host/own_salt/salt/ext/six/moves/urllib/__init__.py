"""The modules of `urllib`."""
