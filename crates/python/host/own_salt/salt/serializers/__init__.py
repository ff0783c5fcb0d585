"""Formats with a common interface: `serialize`, `deserialize`, and these errors."""

from salt.exceptions import SaltException, SaltRenderError


class DeserializationError(SaltRenderError, RuntimeError):
    """The text is not valid in the format."""


class SerializationError(SaltException, RuntimeError):
    """The format cannot hold the data."""
