"""The parts of Salt's library that a tree's own Python commonly imports, for hosts without Salt.

Names, signatures and behaviour are those of Salt 3008, odd cases included, so that a module gives
the same result with either package. `integration-tests/salt/own_salt_cases.py` compares the two.
An argument that Salt has and this package lacks raises `NotImplementedError`.

The code runs on Python 3.6 and later, with the standard library alone. Every run imports it anew,
so a standard module that is slow to load is imported by the function that needs it.
"""
