"""Printing from a kernel. As on the card, a launch's output appears when it ends, core by core."""

import re
import sys
from collections import defaultdict
from math import prod

from npucore.ascendc.kernel import not_portable
from npucore.ascendc.tensors import LocalTensor, ShapeInfo, Tensor
from npucore.contract.findings import Kind
from npucore.contract.hardware import BLOCK_BYTES, Space
from npucore.contract.operands import ADDRESS_LIMIT, Pointer
from npucore.machine.cache import ScalarCache
from npucore.machine.core import Core, current_core
from npucore.machine.faults import beyond_addresses
from npucore.machine.launch import Launch
from npucore.numerics.dtypes import Array
from npucore.support.files import atomic_write

Printable = int | float | str | Pointer

_CONVERSION = re.compile(r"%([-+ #0]*\d*(?:\.\d+)?)(?:hh?|ll?|z)?(.?)", re.DOTALL)
_SORTS = {int: "an integer", float: "a float", str: "a string"}
_WORD = (1 << 64) - 1
_MOST_PRINTED = 32 * 1024
_MOST_DUMPED = 30 * 1024


class Transcript:
    """What the cores of one launch have printed."""

    def __init__(self, launch: Launch) -> None:
        self._texts: defaultdict[tuple[int, str, int], list[str]] = defaultdict(list)

    def add(self, core: Core, text: str) -> None:
        if text:
            self._texts[core.block, core.kind.name, core.sub_block].append(text)

    def show(self) -> None:
        for _, pieces in sorted(self._texts.items()):
            # A card prints bytes, so no code page can make its kernel fail.
            encoding = getattr(sys.stdout, "encoding", None) or "utf-8"
            text = "".join(pieces).encode(encoding, "backslashreplace").decode(encoding)
            sys.stdout.write(text if text.endswith("\n") else f"{text}\n")


def printf(template: str, *values: Printable) -> None:
    core = current_core()
    pending = list(reversed(values))

    def convert(found: re.Match[str]) -> str:
        flags, letter = found.groups()
        if letter == "%":
            return letter
        if not letter or letter not in "diuxfsp":
            fault = f"has %d, %i, %u, %x, %f, %s and %p, but no {found[0]!r}"
        elif not pending:
            fault = f"has no value left for {found[0]} in {template!r}"
        elif (text := _formatted(flags, letter, value := pending.pop())) is None:
            fault = f"cannot print {_SORTS.get(type(value), 'an address')} with %{letter}"
        else:
            return text
        core.refuse(f"[[printf]] {fault}")

    text = _CONVERSION.sub(convert, template)
    if pending:
        core.refuse(f"[[printf]] has {len(pending)} more values than conversions in {template!r}")
    if not core.chip.rules.prints:
        message = f"[[printf]] prints nothing on {core.chip.soc.name}; a debug build stops here"
        not_portable(message, "remove it before you run on that card")
    elif len(text.encode()) > _MOST_PRINTED:
        message = f"one [[printf]] of more than {_MOST_PRINTED} bytes prints nothing on a card"
        not_portable(message, "split it into several calls")
    _flush(core)
    core.launch.state(Transcript).add(core, text)


def _formatted(flags: str, letter: str, value: Printable) -> str | None:
    match letter, value:
        case ("s", str()) | ("f", float()) | ("d" | "i", int()):
            return f"%{flags}{letter}" % value
        case "u" | "x", int(number):
            return f"%{flags}{letter}" % (number & _WORD)
        case "p", int(address) | Pointer(address=address):
            return hex(address & _WORD)
    return None


def dump_tensor(
    tensor: Tensor, desc: int, dump_size: int, shape_info: ShapeInfo | None = None
) -> None:
    """Print the first `dump_size` elements under the label `desc`, once all pipes are idle."""
    _dump("dump_tensor", tensor, desc, dump_size, shape_info.dims if shape_info else ())


def dump_acc_chk_point(tensor: Tensor, index: int, count_off: int, dump_size: int) -> None:
    """`dump_tensor` from element `count_off` on, under the label `index`."""
    _dump("dump_acc_chk_point", tensor[count_off], index, dump_size, ())


def _dump(name: str, tensor: Tensor, label: int, count: int, shape: tuple[int, ...]) -> None:
    core, space = current_core(), tensor.space
    core.require(name, space)
    core.require(name, tensor.element.name)
    if space is not Space.GM and space not in core.kind.spaces:
        core.skip(f"[[{name}]] in {space}", harmless=True)
        return
    core.barrier()
    _flush(core)
    if space is not Space.GM and tensor.offset % BLOCK_BYTES:
        not_portable(
            f"[[{name}]] starts at {tensor.region.describe(tensor.offset)}, but a card dumps "
            f"on-chip memory only from a multiple of {BLOCK_BYTES} bytes",
            "start at an earlier element",
        )
    if count * tensor.element.size > _MOST_DUMPED:
        not_portable(
            f"[[{name}]] of {count * tensor.element.size} bytes prints nothing on a card",
            f"dump at most {_MOST_DUMPED} bytes at a time",
        )
    texts = _element_texts(_peek(name, tensor, count))
    text = (
        f"DumpTensor: desc={label}, addr={tensor.address:#x}, "
        f"data_type={tensor.element.name}, position={space}, dump_size={count}\n"
    )
    if shape and (whole := prod(shape)) > 0:
        if whole != len(texts):
            text += f"shape {list(shape)} has {whole} elements, and dump_size is {count}\n"
        text += _nested(texts[:whole] + ["-"] * min(whole - len(texts), _MOST_DUMPED), shape)
    else:
        text += f"[{', '.join(texts)}]"
    core.launch.state(Transcript).add(core, f"{text}\n")


def _nested(texts: list[str], shape: tuple[int, ...]) -> str:
    if len(shape) == 1:
        return f"[{','.join(texts)}]"
    step = prod(shape[1:])
    rows = (_nested(texts[at : at + step], shape[1:]) for at in range(0, len(texts), step))
    return "[" + ",\n".join(rows) + "]"


def print_tensor(self: LocalTensor, data_len: int) -> None:
    """Print the first `data_len` elements at once, a 32-byte block to a line."""
    debugger_only("LocalTensor.[[print]]")
    texts = _element_texts(_peek("print", self, data_len))
    step = BLOCK_BYTES // self.element.size
    for at in range(0, len(texts), step):
        print(f"{at:04} : {' '.join(texts[at : at + step])}")


def to_file(self: LocalTensor, file_name: str) -> None:
    """Write the tensor's bytes to a file."""
    debugger_only("LocalTensor.[[to_file]]")
    values = _peek("to_file", self, self.size)
    with atomic_write(file_name) as file:
        file.write(values.tobytes())


def debugger_only(call: str) -> None:
    not_portable(
        f"{call} exists only in Ascend C's CPU debugger, and does not compile for a card",
        "remove it before you run on a card",
    )


def _flush(core: Core) -> None:
    """The library flushes the scalar cache whenever it prints."""
    if core.chip.rules.cache_line:
        core.state(ScalarCache).flush_all()


def _peek(call: str, tensor: Pointer, count: int) -> Array:
    """Elements for a person to look at. It is no fault to look at unwritten ones."""
    core, region = current_core(), tensor.region
    if abs(tensor.offset) >= ADDRESS_LIMIT:
        beyond_addresses(core, call, region, tensor.offset)
    room = max(region.stop - max(tensor.offset, region.start), 0) // tensor.element.size
    if not 0 <= count <= room or tensor.offset < region.start:
        core.report(
            Kind.OUT_OF_BOUNDS,
            f"[[{call}]] reads {count} elements from {region.describe(tensor.offset)}, "
            f"where there are {room}",
            "the count is in elements, not bytes",
        )
    return tensor.dense(min(max(count, 0), room), 1).load()


def _element_texts(values: Array) -> list[str]:
    if values.dtype.kind in "iub":
        return [str(int(value)) for value in values.tolist()]
    return [f"{value:f}" for value in values.astype(float).tolist()]
