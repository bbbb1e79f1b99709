"""A list of tensors in global memory, which a kernel receives as one argument.

In 64-bit words: the byte offset of the addresses; for each tensor its rank (low half) and index
(high half), then its shape; the addresses. Where the ranks differ, no shapes are stored: one word
holds rank 0 and the count, and one holds `UNSET`.
"""

from collections.abc import Sequence
from math import prod

from npucore.ascendc.kernel import not_portable
from npucore.ascendc.tensors import GlobalTensor, get_value
from npucore.contract.findings import Kind
from npucore.contract.operands import Pointer
from npucore.machine.core import current_core
from npucore.numerics.dtypes import UINT64, DType

UNSET = 0xFFFFFFFF
_WORD = 8


def list_header(shapes: Sequence[tuple[int, ...]]) -> list[int]:
    """The words that come before the addresses."""
    rank = len(shapes[0])
    if rank and all(len(shape) == rank for shape in shapes):
        entries = [word for i, shape in enumerate(shapes) for word in (i << 32 | rank, *shape)]
    else:
        entries = [len(shapes) << 32, UNSET]
    return [_WORD * (1 + len(entries)), *entries]


class TensorDesc:
    """The address and shape of one tensor of a list, once `ListTensorDesc.get_desc` fills it."""

    def __init__(self, element: DType) -> None:
        self.element = element
        self.position = 0
        self.dims: tuple[int, ...] = ()
        self.data: Pointer | None = None
        self.has_shape_room = False

    def set_shape_addr(self, shape_ptr: int) -> None:
        """Says where on the core's stack the shape is kept, which no kernel can observe."""
        self.has_shape_room = True

    def get_shape(self, offset: int) -> int:
        if not 0 <= offset < len(self.dims):
            message = f"[[get_shape]]({offset}) of a tensor with {len(self.dims)} dimensions"
            current_core().fail(Kind.OUT_OF_BOUNDS, message)
        return self.dims[offset]

    def get_data_ptr(self) -> Pointer:
        if self.data is None:
            current_core().refuse(
                "a TensorDesc is used before it describes a tensor",
                "pass it to [[get_desc]] of a ListTensorDesc first",
            )
        return self.data

    def describe(self, tensor: GlobalTensor) -> None:
        """GetDataObj, which gives the tensor its length in bytes as its size."""
        size = prod(self.dims) * self.element.size
        GlobalTensor.set_global_buffer(tensor, self.get_data_ptr(), size)


class ListTensorDesc:
    """Reads a list through the scalar unit."""

    _words: Pointer
    count = _rank = _first_pointer = 0

    def init(self, data: Pointer, length: int = UNSET, shape_size: int = UNSET) -> None:
        """Read the list's header. Its length in bytes and its count are checked, if given."""
        core = current_core()
        core.require("list_tensor_desc", "GM")
        self._words = data.moved(0, UINT64)
        offset = self._word(0)
        self.count, self._rank = divmod(self._word(1), 1 << 32)
        self._first_pointer, entry = offset // _WORD, 1 + self._rank
        if self._rank and not self.count and data.offset + offset < data.region.stop:
            self.count = (self._word(max(self._first_pointer - entry, 0)) >> 32) + 1
        if offset != _WORD * (1 + self.count * entry if self._rank else 3):
            core.refuse(
                f"{data.region.describe(data.offset)} does not hold a list of tensors",
                "pass the kernel [[a_tensor_list]]",
            )
        stated = length & UNSET, shape_size & UNSET
        actual = offset + self.count * _WORD, self.count
        if UNSET not in stated and stated != actual:
            core.report(
                Kind.BAD_PARAMETER,
                f"the list has {actual[0]} bytes and {actual[1]} tensors, but [[length]] is "
                f"{stated[0]} and [[shape_size]] is {stated[1]}",
            )

    def get_data_ptr(self, index: int, dtype: DType) -> Pointer:
        core = current_core()
        if not 0 <= index < self.count:
            hint = "" if hasattr(self, "_words") else "call the ListTensorDesc's [[init]] first"
            core.fail(Kind.OUT_OF_BOUNDS, f"tensor {index} of a list of {self.count}", hint)
        address = self._word(self._first_pointer + index)
        region = core.launch.memory.find(address)
        if region is None:
            message = f"tensor {index} of the list is at {address:#x}, which is no device memory"
            core.fail(Kind.OUT_OF_BOUNDS, message)
        return Pointer(region, region.start + address - region.address, dtype)

    def get_desc(self, desc: TensorDesc, index: int) -> None:
        desc.data, desc.position = ListTensorDesc.get_data_ptr(self, index, desc.element), index
        if not self._rank:
            current_core().refuse(
                "[[get_desc]] on a list that holds no shapes",
                "give all its arrays one number of dimensions, or use [[get_data_ptr]]",
            )
        if not desc.has_shape_room:
            not_portable(
                "[[get_desc]] has nowhere to put the shape: on a card it writes through a null "
                "pointer",
                "call the TensorDesc's [[set_shape_addr]] first, or use [[get_data_ptr]]",
            )
        first = 2 + index * (1 + self._rank)
        desc.dims = tuple(self._word(first + axis) for axis in range(self._rank))

    def _word(self, place: int) -> int:
        return int(get_value(self._words, place))
