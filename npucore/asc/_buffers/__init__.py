"""Queues, pools and the other ways in which a kernel gets at memory."""

from npucore.asc._buffers.automatic import LocalMemAllocator, LocalTensorAuto, pop_stack_buffer
from npucore.asc._buffers.dumps import dump_acc_chk_point, dump_tensor
from npucore.asc._buffers.lists import ListTensorDesc, TensorDesc
from npucore.asc._buffers.pools import TBufPool
from npucore.asc._buffers.queues import TBuf, TQue, TQueBind

__all__ = [
    "ListTensorDesc",
    "LocalMemAllocator",
    "LocalTensorAuto",
    "TBuf",
    "TBufPool",
    "TQue",
    "TQueBind",
    "TensorDesc",
    "dump_acc_chk_point",
    "dump_tensor",
    "pop_stack_buffer",
]
