"""Names that Python 3 moved. A moved module is a file here, so that it loads only when used."""

import builtins
import functools
import importlib
import io
import itertools

filter = builtins.filter
map = builtins.map
range = xrange = builtins.range
zip = builtins.zip
zip_longest = itertools.zip_longest
reduce = functools.reduce
reload_module = importlib.reload
StringIO = cStringIO = io.StringIO
