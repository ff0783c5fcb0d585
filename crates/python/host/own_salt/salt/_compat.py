"""Modules import `ipaddress` from here because Python 2 lacked it."""

import ipaddress

__all__ = ["ipaddress"]
