"""A Python list of arrays as one argument, and the classes with which a kernel reads it."""

from collections.abc import Mapping, Sequence

import numpy as np

from npucore.asc._binder import bound
from npucore.asc._dtypes import DataType, float32
from npucore.asc._scalars import Int64, UInt32, UInt64
from npucore.asc._tensors import GlobalAddress, GlobalTensor
from npucore.ascendc import tensor_lists
from npucore.ascendc.tensor_lists import UNSET, list_header
from npucore.contract.operands import Region
from npucore.memory.host import host_buffer
from npucore.numerics.dtypes import DType
from npucore.support.errors import UsageError

__all__ = ["ListTensorDesc", "TensorDesc"]


class TensorList:
    """The members of a list argument, by name, and the table that describes them."""

    def __init__(self, name: str, arrays: Sequence[object]) -> None:
        if not arrays:
            raise UsageError(f"argument {name} is an empty list; a tensor list needs an array")
        if any(isinstance(array, int | float | np.generic) for array in arrays):
            raise UsageError(
                f"argument {name} is a list of numbers; pass np.array({name}, dtype), "
                "or annotate the parameter with asc.ConstExpr"
            )
        named = ((f"{name}[{place}]", array) for place, array in enumerate(arrays))
        self.members = {label: host_buffer(label, array) for label, array in named}
        shapes = [member.shape for member in self.members.values()]
        self._words = np.array(list_header(shapes) + [0] * len(shapes), np.uint64)
        self.table = host_buffer(name, self._words)

    def link(self, regions: Mapping[str, Region]) -> None:
        """Enter the members' addresses, once they have some."""
        self._words[-len(self.members) :] = [regions[label].address for label in self.members]


class TensorDesc(tensor_lists.TensorDesc):
    """The address and shape of one tensor of a list, once `ListTensorDesc.get_desc` fills it."""

    @bound.checked
    def __init__(self, dtype: DataType = float32) -> None:
        super().__init__(dtype.element)
        self.dtype = dtype

    def get_dim(self) -> int:
        return UInt64(len(self.dims))

    def get_index(self) -> int:
        return UInt64(self.position)

    @bound
    def get_shape(self, offset: int) -> int:
        return Int64(super().get_shape(offset))

    def get_data_ptr(self) -> GlobalAddress:
        return GlobalAddress.of(super().get_data_ptr())

    def get_data_obj(self) -> GlobalTensor:
        """The tensor. As in Ascend C, its `get_size` is its length in bytes."""
        tensor = GlobalTensor()
        self.describe(tensor)
        return tensor


class ListTensorDesc(tensor_lists.ListTensorDesc):
    """A list of tensors, as a kernel receives a Python list of arrays."""

    @bound.checked
    def __init__(
        self, data: GlobalAddress | None = None, length: int = UNSET, shape_size: int = UNSET
    ) -> None:
        if data is not None:
            super().init(data, length, shape_size)

    @bound
    def init(self, data: GlobalAddress, length: int = UNSET, shape_size: int = UNSET) -> None:
        """Read the list's header. Its length in bytes and its count are checked, if given."""
        super().init(data, length, shape_size)

    get_desc = bound(tensor_lists.ListTensorDesc.get_desc)

    def get_size(self) -> int:
        return UInt32(self.count)

    @bound
    def get_data_ptr(self, index: int, dtype: DType) -> GlobalAddress:
        return GlobalAddress.of(super().get_data_ptr(index, dtype))
