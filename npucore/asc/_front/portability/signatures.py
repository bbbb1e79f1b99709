"""Calls that pyasc takes in fewer forms than npucore, or than its own signatures show."""

from collections.abc import Collection

from npucore.asc._buffers.lists import ListTensorDesc, TensorDesc
from npucore.asc._reduce.groups import whole_reduce_max, whole_reduce_min
from npucore.asc._tensors import LocalTensor

_LIST_HINT = "name all of data=, length= and shape_size=; 0xFFFFFFFF stands for unknown"


def narrower_in_pyasc(
    function: object, positional: int, named: Collection[str]
) -> tuple[str, str] | None:
    """The message and hint for a call with these arguments, unless pyasc takes it."""
    given = positional + len(named)
    if function is LocalTensor and given in (2, 3):
        return (
            "pyasc rejects a LocalTensor with only some of pos, addr and tile_size",
            "give all three",
        )
    if function is ListTensorDesc and given:
        if "data" not in named:
            return "pyasc drops a ListTensorDesc's arguments unless data is named", _LIST_HINT
        if given < 3:
            return "pyasc rejects a ListTensorDesc without length and shape_size", _LIST_HINT
    if function is TensorDesc and positional:
        return "pyasc makes a TensorDesc float32 unless its type is named", "write dtype="
    extreme = function is whole_reduce_max or function is whole_reduce_min
    if extreme and (positional > 8 or "is_set_mask" in named):
        return (
            "pyasc rejects is_set_mask in whole_reduce_max and whole_reduce_min",
            "leave it out, and pass the mask itself",
        )
    return None
