"""Runs a tree's Python, and Salt's library, for one run of Brine's.

It works from Python 3.6 on, and imports only the standard library, and Salt if that is installed.

`server` takes Brine's requests from the `channel`, and passes each to a function in `functions`,
`states`, `rendering` or `inspection`. They find code through the `session`: in the tree with
`loader`, or in Salt's `library`. `dunders` has `__salt__` and the other globals of modules.
"""
