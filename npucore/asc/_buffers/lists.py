"""Reading a list of tensors from global memory. `_front.tensor_lists` has the layout."""

from math import prod
from operator import index as as_index

from npucore.asc._dtypes import DataType, element_of, float32, uint64
from npucore.asc._front.tensor_lists import UNSET, WORD
from npucore.asc._scalars import Int64, UInt32, UInt64
from npucore.asc._tensors import GlobalAddress, GlobalTensor
from npucore.contract.findings import Kind
from npucore.contract.operands import Pointer
from npucore.machine.core import current_core

__all__ = ["ListTensorDesc", "TensorDesc"]


class TensorDesc:
    """The address and shape of one tensor of a list, once `ListTensorDesc.get_desc` fills it."""

    def __init__(self, dtype: DataType = float32) -> None:
        element_of(dtype)
        self.dtype = dtype
        self.position = 0
        self.dims: tuple[int, ...] = ()
        self.data: GlobalAddress | None = None
        self._has_shape_room = False

    def set_shape_addr(self, shape_ptr: int) -> None:
        """Says where on the core's stack the shape is kept, which no kernel can observe."""
        self._has_shape_room = True

    def get_dim(self) -> int:
        return UInt64(len(self.dims))

    def get_index(self) -> int:
        return UInt64(self.position)

    def get_shape(self, offset: int) -> int:
        if not 0 <= as_index(offset) < len(self.dims):
            message = f"get_shape({offset}) of a tensor with {len(self.dims)} dimensions"
            current_core().fail(Kind.OUT_OF_BOUNDS, message)
        return Int64(self.dims[offset])

    def get_data_ptr(self) -> GlobalAddress:
        if self.data is None:
            current_core().fail(
                Kind.BAD_PARAMETER,
                "a TensorDesc is used before it describes a tensor",
                "pass it to get_desc of a ListTensorDesc first",
            )
        return self.data

    def get_data_obj(self) -> GlobalTensor:
        """The tensor. As in Ascend C, its `get_size` is its length in bytes."""
        tensor, data = GlobalTensor(), self.get_data_ptr()
        tensor.set_global_buffer(data, prod(self.dims) * data.element.size)
        return tensor


class ListTensorDesc:
    """A list of tensors, as a kernel receives a Python list of arrays."""

    def __init__(
        self, data: GlobalAddress | None = None, length: int = UNSET, shape_size: int = UNSET
    ) -> None:
        self.words: Pointer | None = None
        self.count = self.rank = self.first_pointer = 0
        if data is not None:
            self.init(data, length, shape_size)

    def init(self, data: GlobalAddress, length: int = UNSET, shape_size: int = UNSET) -> None:
        """Read the list's header. Its length in bytes and its count are checked, if given."""
        if not isinstance(data, GlobalAddress):
            raise TypeError(f"a ListTensorDesc needs a list's address, not a {type(data).__name__}")
        core = current_core()
        core.require("list_tensor_desc", "GM")
        self.words = data.moved(0, uint64.element)
        offset = self._word(0)
        self.count, self.rank = divmod(self._word(1), 1 << 32)
        self.first_pointer, entry = offset // WORD, 1 + self.rank
        if self.rank and not self.count and data.offset + offset < data.region.stop:
            self.count = (self._word(max(self.first_pointer - entry, 0)) >> 32) + 1
        if offset != WORD * (1 + self.count * entry if self.rank else 3):
            core.fail(
                Kind.BAD_PARAMETER,
                f"{data.region.describe(data.offset)} does not hold a list of tensors",
                "pass the kernel a Python list of arrays",
            )
        stated = as_index(length) & UNSET, as_index(shape_size) & UNSET
        actual = offset + self.count * WORD, self.count
        if UNSET not in stated and stated != actual:
            core.report(
                Kind.BAD_PARAMETER,
                f"the list has {actual[0]} bytes and {actual[1]} tensors, but length is "
                f"{stated[0]} and shape_size is {stated[1]}",
            )

    def get_size(self) -> int:
        return UInt32(self.count)

    def get_data_ptr(self, index: int, dtype: DataType) -> GlobalAddress:
        core, element, place = current_core(), element_of(dtype), as_index(index)
        if not 0 <= place < self.count:
            core.fail(
                Kind.OUT_OF_BOUNDS,
                f"tensor {place} of a list of {self.count}",
                "call the ListTensorDesc's init first" if self.words is None else "",
            )
        address = self._word(self.first_pointer + place)
        region = core.launch.memory.find(address)
        if region is None:
            message = f"tensor {place} of the list is at {address:#x}, which is no device memory"
            core.fail(Kind.OUT_OF_BOUNDS, message)
        return GlobalAddress(region, region.start + address - region.address, element)

    def get_desc(self, desc: TensorDesc, index: int) -> None:
        if not isinstance(desc, TensorDesc):
            raise TypeError(f"get_desc takes a TensorDesc first, not a {type(desc).__name__}")
        desc.data, desc.position = self.get_data_ptr(index, desc.dtype), as_index(index)
        if not self.rank:
            current_core().fail(
                Kind.BAD_PARAMETER,
                "get_desc on a list that holds no shapes",
                "give all its arrays one number of dimensions, or use get_data_ptr",
            )
        if not desc._has_shape_room:
            current_core().report(
                Kind.NOT_PORTABLE,
                "get_desc has nowhere to put the shape: on a card it writes through a null pointer",
                "call the TensorDesc's set_shape_addr first, or use get_data_ptr",
            )
        first = 2 + desc.position * (1 + self.rank)
        desc.dims = tuple(self._word(first + axis) for axis in range(self.rank))

    def _word(self, place: int) -> int:
        core = current_core()
        return int(core.ops["get_value"](core, self.words, place))
