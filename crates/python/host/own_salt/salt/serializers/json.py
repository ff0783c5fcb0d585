from typing import Any

from salt.serializers import DeserializationError, SerializationError
from salt.utils import json

available = True


def deserialize(stream_or_string: Any, **options: Any) -> Any:
    """As in Salt, `options` apply only to a stream."""
    try:
        if isinstance(stream_or_string, (str, bytes)):
            return json.loads(stream_or_string)
        return json.load(stream_or_string, **options)
    except Exception as error:
        raise DeserializationError(error) from error


def serialize(obj: Any, **options: Any) -> Any:
    try:
        return (json.dump if "fp" in options else json.dumps)(obj, **options)
    except Exception as error:
        raise SerializationError(error) from error
