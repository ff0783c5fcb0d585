"""The Python host's program. Brine's worker starts it, with a socket as its stdin."""

from brine_host.server import serve

serve()
