"""The user-facing exception, and detection of out-of-memory errors."""

import re

OUT_OF_MEMORY_MESSAGE = "There is not enough memory for this job."
# ONNX Runtime, OpenCV, PyTorch and the decoders report allocation failures by message, not by exception type.
_OUT_OF_MEMORY_PATTERN = re.compile(
    r"bad[_ ]alloc|(failed to|can't|cannot|could not|unable to) (allocate|start new thread|start thread)"
    r"|(insufficient|out of|not enough) memory|memory allocation|pthread_create|failed to map segment",
    re.IGNORECASE,
)


class MorphError(Exception):
    """An error that the user can fix. The message is one sentence that names the cause."""


def is_out_of_memory(error: BaseException | None) -> bool:
    """Return whether `error`, or an exception in its `__cause__` chain, is an allocation failure."""
    if error is None:
        return False
    # A `MorphError` message is not searched, because it can contain the user's file names.
    message_matches = not isinstance(error, MorphError) and _OUT_OF_MEMORY_PATTERN.search(
        getattr(error, "strerror", None) or str(error)
    )
    return isinstance(error, MemoryError) or bool(message_matches) or is_out_of_memory(error.__cause__)


def translate_error(error: Exception, fallback: MorphError) -> MorphError:
    """Return the `MorphError` for a third-party `error`: out of memory if it is that, else `fallback`."""
    return MorphError(OUT_OF_MEMORY_MESSAGE) if is_out_of_memory(error) else fallback
