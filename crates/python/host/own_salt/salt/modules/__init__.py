"""Grains have no `__salt__` in Salt, so they import `cmdmod` from here."""
