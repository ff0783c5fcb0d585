from configparser import *
from configparser import Error  # noqa: F401 (`*` leaves it out)
