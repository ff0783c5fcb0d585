"""Salt's library, for whatever Brine lacks. No daemon of Salt's takes part.

`sources` searches its files without importing it. `loaders` loads its modules with Salt's own
loader, and `isolation` and `files` cut it off from Salt's minion and connect it to Brine.
"""
