from typing import Any

from salt._brine import unsupported
from salt.serializers import DeserializationError, SerializationError
from salt.utils import yaml

available = True


def deserialize(stream_or_string: Any, **options: Any) -> Any:
    if options:
        raise unsupported(f"the YAML option `{min(options)}`")
    try:
        return yaml.safe_load(stream_or_string)
    except yaml.YAMLError as error:
        raise DeserializationError(error) from error


def serialize(obj: Any, **options: Any) -> Any:
    """Returns YAML with no line break at its end."""
    try:
        return yaml.safe_dump(obj, None, **options)[:-1]
    except yaml.YAMLError as error:
        raise SerializationError(error) from error
