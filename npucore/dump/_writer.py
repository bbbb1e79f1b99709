"""Writing a dump file."""

import time
from collections.abc import Iterable, Mapping
from typing import Any

from npucore.dump import _header
from npucore.dump._tensor import DumpTensor
from npucore.support.errors import UsageError
from npucore.support.files import PathName, atomic_write


def write_dump(
    path: PathName,
    op_name: str,
    tensors: Iterable[DumpTensor],
    *,
    dump_time: int | None = None,
    dfx_message: str = "",
    attrs: Mapping[str, str] | None = None,
    whole_format_words: bool = False,
) -> None:
    """Write a dump a piece at a time. The file gets its name only once it is complete.

    `dump_time` is in microseconds since the epoch, and defaults to now. With `whole_format_words`,
    groups and C0 go into the format field, as in an exception dump. The vendor's msaccucmp stops
    at a first attribute whose value is not JSON.
    """
    roles = list(_header.LISTS)
    ordered = sorted(tensors, key=lambda tensor: roles.index(tensor.role))
    try:
        header = _header.header_class()(
            version=_header.VERSION,
            dump_time=time.time_ns() // 1000 if dump_time is None else dump_time,
            op_name=_bytes(op_name),
            dfx_message=_bytes(dfx_message),
        )
        names = [tensor.name for tensor in ordered]
        for name, value in _header.with_names(attrs or {}, names).items():
            header.attr.add(name=_bytes(name), value=_bytes(value))
        for tensor in ordered:
            entries = getattr(header, _header.LISTS[tensor.role])
            entry = entries.add(**_fields(tensor, whole_format_words))
            if tensor.role == "output" and tensor.original_format is not None:
                origin = entry.original_op
                origin.name, origin.output_index = header.op_name, len(entries) - 1
                origin.data_type, origin.format = tensor.dtype, tensor.original_format
    except (TypeError, ValueError) as error:
        raise UsageError(
            f"cannot write {path}: a field does not fit the header: {error}"
        ) from error
    encoded = header.SerializeToString()
    if len(encoded) > _header.MAX_HEADER_BYTES or len(ordered) > _header.MAX_TENSORS:
        raise UsageError(
            f"cannot write {path}: a dump holds at most {_header.MAX_TENSORS} tensors "
            f"and {_header.MAX_HEADER_BYTES} bytes of header"
        )
    with atomic_write(path) as file:
        file.write(_header.LENGTH.pack(len(encoded)) + encoded)
        for tensor in ordered:
            file.writelines(tensor.chunks())


def _fields(tensor: DumpTensor, whole_format_words: bool) -> dict[str, Any]:
    fields: dict[str, Any] = {"size": tensor.size}
    if tensor.role != "buffer":
        fields["arg_index"] = tensor.arg_index
    if tensor.role == "input":
        fields["input_type"] = tensor.input_type
    if tensor.role in ("input", "output"):
        fields |= {
            "data_type": tensor.dtype,
            "shape": {"dim": tensor.shape},
            "address": tensor.address,
        }
        if tensor.original_shape:
            fields["original_shape"] = {"dim": tensor.original_shape}
        if whole_format_words:
            fields["format"] = _header.join_format_word(tensor.format, tensor.sub_format, tensor.c0)
        else:
            fields |= {"format": tensor.format, "sub_format": tensor.sub_format}
    return fields


def _bytes(text: str) -> bytes:
    return text.encode(errors="backslashreplace")
