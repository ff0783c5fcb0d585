from http import HTTPStatus
from http.client import *

# `*` leaves out the status codes, such as `OK`.
globals().update(HTTPStatus.__members__)
