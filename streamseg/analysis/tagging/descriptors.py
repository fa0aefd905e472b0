"""Loads descriptors by name."""

from functools import cache

from streamseg.analysis.tagging.builtin_descriptor import BUILTIN_DESCRIPTOR
from streamseg.core.plugins import Descriptor, load_plugin
from streamseg.core.tags import Codebook
from streamseg.errors import UsageError


@cache
def load_descriptor(spec: str) -> Descriptor:
    """`spec` is "builtin", a plugin's NAME, or NAME:ARGUMENT. Each is created once per process."""
    if spec.lower() == "builtin":
        return BUILTIN_DESCRIPTOR
    name, *argument = spec.split(":", 1)
    descriptor = load_plugin("descriptors", name)(*argument)
    if not isinstance(descriptor, Descriptor):
        raise UsageError(f"the plugin {name!r} does not implement the Descriptor protocol")
    return descriptor


def require_same_descriptor(descriptor: Descriptor, codebook: Codebook) -> None:
    """Vectors of different descriptors cannot be compared."""
    if codebook.descriptor not in (descriptor.name, getattr(descriptor, "predecessor", [None])[0]):
        raise UsageError(
            f"the stored tags were made with the descriptor {codebook.descriptor} "
            f"(--descriptor {codebook.spec}), not {descriptor.name}"
        )
