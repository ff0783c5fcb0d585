"""The release of Salt that Brine follows, as in the grains `saltversion` and `saltversioninfo`."""

__version__ = "3008.4"
__version_info__ = (3008, 4)
