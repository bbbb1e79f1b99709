"""Printing tensors from a kernel."""

from math import prod
from operator import index as as_index

from npucore.asc._front.printing import transcribe
from npucore.asc._inspecting import element_texts, peek
from npucore.asc._shapes import ShapeInfo
from npucore.asc._tensors import BaseTensor
from npucore.contract.findings import Kind
from npucore.contract.hardware import BLOCK_BYTES, Space
from npucore.machine.cache import ScalarCache
from npucore.machine.core import current_core

__all__ = ["dump_acc_chk_point", "dump_tensor"]

_MOST_BYTES = 30 * 1024


def dump_tensor(
    tensor: BaseTensor, desc: int, dump_size: int, shape_info: ShapeInfo | None = None
) -> None:
    """Print the first `dump_size` elements under the label `desc`, once all pipes are idle."""
    if not isinstance(shape_info, ShapeInfo | None):
        raise TypeError(f"shape_info must be an asc.ShapeInfo, not {shape_info!r}")
    _dump("dump_tensor", tensor, desc, 0, dump_size, shape_info.dims if shape_info else ())


def dump_acc_chk_point(tensor: BaseTensor, index: int, count_off: int, dump_size: int) -> None:
    """`dump_tensor` from element `count_off` on, under the label `index`."""
    _dump("dump_acc_chk_point", tensor, index, count_off, dump_size, ())


def _dump(
    name: str, tensor: BaseTensor, label: int, start: int, count: int, shape: tuple[int, ...]
) -> None:
    if not isinstance(tensor, BaseTensor):
        raise TypeError(f"{name} takes a tensor first, not a {type(tensor).__name__}")
    core, tensor, count = current_core(), tensor[start], as_index(count)
    space = tensor.space
    core.require(name, space)
    core.require(name, tensor.element.name)
    if space is not Space.GM and space not in core.kind.spaces:
        core.skip(f"{name} in {space}", harmless=True)
        return
    core.barrier()
    if core.launch.rules.cache_line:
        core.state(ScalarCache).flush_all()
    if space is not Space.GM and tensor.offset % BLOCK_BYTES:
        core.report(
            Kind.NOT_PORTABLE,
            f"{name} starts at {tensor.region.describe(tensor.offset)}, but a card dumps on-chip "
            f"memory only from a multiple of {BLOCK_BYTES} bytes",
            "start at an earlier element",
        )
    if count * tensor.element.size > _MOST_BYTES:
        core.report(
            Kind.NOT_PORTABLE,
            f"{name} of {count * tensor.element.size} bytes prints nothing on a card",
            f"dump at most {_MOST_BYTES} bytes at a time",
        )
    texts = element_texts(peek(name, tensor, count))
    text = (
        f"DumpTensor: desc={as_index(label)}, addr={tensor.address:#x}, "
        f"data_type={tensor.element.name}, position={space}, dump_size={count}\n"
    )
    if shape and prod(shape) > 0:
        missing = prod(shape) - len(texts)
        if missing:
            text += f"shape {list(shape)} has {prod(shape)} elements, and dump_size is {count}\n"
        text += _nested(texts[: prod(shape)] + ["-"] * min(missing, _MOST_BYTES), shape)
    else:
        text += f"[{', '.join(texts)}]"
    transcribe(core, f"{text}\n")


def _nested(texts: list[str], shape: tuple[int, ...]) -> str:
    if len(shape) == 1:
        return f"[{','.join(texts)}]"
    step = prod(shape[1:])
    rows = (_nested(texts[at : at + step], shape[1:]) for at in range(0, len(texts), step))
    return "[" + ",\n".join(rows) + "]"
