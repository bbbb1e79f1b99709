"""What pyasc does in single calls, beyond what their signatures show.

A rule gets the arguments by name, with `self`, and the result. It may give another result.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from npucore.asc._dtypes import DataType
from npucore.asc._portability import scalars
from npucore.asc._portability.reading import Reading
from npucore.asc._portability.signatures import forms_of
from npucore.asc._portability.values import (
    FLOAT32,
    INT32,
    UNKNOWN,
    Constant,
    Group,
    Instance,
    Record,
    RunTime,
    Scope,
    Value,
    class_of,
    dtype_in,
    items_of,
    plain,
)
from npucore.contract.findings import Location

_LIST_HINT = "name all of data=, length= and shape_size=; 0xFFFFFFFF stands for unknown"

Rule = Callable[[Reading, Scope, Value], Value | None]
RULES: dict[str, Rule] = {}


def _rule(*names: str) -> Callable[[Rule], Rule]:
    def add(rule: Rule) -> Rule:
        RULES.update(dict.fromkeys(names, rule))
        return rule

    return add


@_rule("GlobalTensor")
def _empty_tensor(reading: Reading, given: Scope, result: Value) -> Value:
    return Instance(None, None, "GlobalTensor")


@_rule("GlobalTensor.set_global_buffer")
def _set_buffer(reading: Reading, given: Scope, result: Value) -> None:
    tensor, address = given["self"], given["buffer"]
    if isinstance(address, Instance) and "untyped" in address.traits:
        hint = "slice the tensor, or use the kernel's argument"
        reading.reject("an address from get_phy_addr or get_data_ptr as a buffer", hint)
    if isinstance(tensor, Instance):
        # pyasc declares a new tensor here.
        tensor.block, tensor.dtype = reading.blocks[-1], dtype_in(address)


@_rule("GlobalTensor.get_phy_addr", "ListTensorDesc.get_data_ptr")
def _untyped_address(reading: Reading, given: Scope, result: Value) -> Value:
    return reading.instance("GlobalAddress", traits=("untyped", "unranked"))


@_rule("TensorDesc.get_data_ptr")
def _unranked_address(reading: Reading, given: Scope, result: Value) -> Value:
    return reading.instance("GlobalAddress", dtype_in(result), traits=("unranked",))


@_rule("LocalTensorAuto")
def _automatic(reading: Reading, given: Scope, result: Value) -> Value | None:
    shape = plain(given["shape"])
    if shape is UNKNOWN or not isinstance(result, Instance):
        return None
    return replace(result, traits=(shape,) if isinstance(shape, int) else (*shape,), rebuilt=True)


@_rule("LocalMemAllocator.alloc", "TBuf.get")
def _shaped(reading: Reading, given: Scope, result: Value) -> None:
    if isinstance(result, Instance):
        result.rebuilt = "pos" in given or plain(given.get("shape", Constant(None))) is not None


@_rule("LocalTensor.reinterpret_cast")
def _reinterpreted(reading: Reading, given: Scope, result: Value) -> Value | None:
    tensor = given["self"]
    if not isinstance(tensor, Instance) or not isinstance(result, Instance):
        return None
    return tensor if tensor.dtype is result.dtype else replace(result, rebuilt=tensor.rebuilt)


@_rule("LocalTensor.get_size")
def _size(reading: Reading, given: Scope, result: Value) -> Value | None:
    if isinstance(tensor := given["self"], Instance) and tensor.rebuilt:
        return reading.unusable(
            "get_size of a tensor that has a shape, comes from a LocalMemAllocator, or has passed "
            "through a helper or a run-time block",
            "keep the size in a variable of its own",
        )
    return None


@_rule("TBuf.get_with_offset")
def _offset(reading: Reading, given: Scope, result: Value) -> None:
    if isinstance(offset := plain(given["buf_offset"]), int) and offset % 32:
        reading.reject(f"{offset} as buf_offset of get_with_offset", "use a multiple of 32")


@_rule("TPipe")
def _pipe(reading: Reading, given: Scope, result: Value) -> None:
    if reading.pipe is not None and not reading.repeating:
        reading.reject("a second TPipe", "pass the first one on, or call asc.get_tpipe_ptr()")
    elif isinstance(result, Instance):
        reading.pipe = result


@_rule("get_tpipe_ptr")
def _current_pipe(reading: Reading, given: Scope, result: Value) -> Value:
    return reading.pipe or reading.reject("get_tpipe_ptr before any TPipe", "make one first")


@_rule("TensorDesc")
def _tensor_desc(reading: Reading, given: Scope, result: Value) -> Value:
    if "unnamed" in given and dtype_in(given["unnamed"]) is not FLOAT32:
        reading.warn("pyasc makes a TensorDesc float32 unless its type is named", "write dtype=")
    dtype = dtype_in(given.get("dtype", given.get("unnamed")))
    return reading.instance("TensorDesc", dtype or FLOAT32)


@_rule("ListTensorDesc")
def _list_desc(reading: Reading, given: Scope, result: Value) -> None:
    if "unnamed" in given:
        reading.warn("pyasc drops a ListTensorDesc's arguments unless data is named", _LIST_HINT)


@_rule(
    "ListTensorDesc.init",
    "ListTensorDesc.get_desc",
    "ListTensorDesc.get_size",
    "TensorDesc.set_shape_addr",
)
def _overwrites(reading: Reading, given: Scope, result: Value) -> None:
    if isinstance(desc := given["self"], Instance):
        what = f"this {desc.kind} after that call, which overwrites it"
        desc.broken = reading.unusable(what, f"make a new {desc.kind} for each call")


@_rule("AippParams")
def _aipp(reading: Reading, given: Scope, result: Value) -> None:
    for part in given.values():
        if isinstance(part, Instance):
            forms_of(part.kind)[0].check(reading, part.kind, part.fields)


@_rule("LocalTensor.get_phy_addr")
def _address(reading: Reading, given: Scope, result: Value) -> Value:
    return reading.scalar(DataType("uint64"), address=True)


@_rule("LocalTensor.set_value")
def _stores_address(reading: Reading, given: Scope, result: Value) -> None:
    if isinstance(tensor := given["self"], Instance) and _is_address(given["value"]):
        tensor.fields["address"] = given["value"]


def _is_address(value: Value) -> bool:
    return value.address if isinstance(value, RunTime) else class_of(value) is None


@_rule("trans_data_to_5hd")
def _address_lists(reading: Reading, given: Scope, result: Value) -> None:
    sides = given["dst_or_list"], given["src_or_list"]
    parts = [part for side in sides for part in items_of(side) or [side]]
    firsts = [(items_of(side) or [side])[0] for side in sides]
    tensors = [part for part in parts if isinstance(part, Instance)]
    if not any(isinstance(side, Instance) for side in sides) and tensors:
        if len({tensor.dtype for tensor in tensors} - {None}) > 1:
            reading.reject("tensors of several types in trans_data_to_5hd", "give them one type")
    elif not any(map(_is_address, firsts)) and not any("address" in t.fields for t in tensors):
        reading.reject(
            "these addresses in trans_data_to_5hd, since it finds the data's type from them",
            "use the results of get_phy_addr as they are",
        )


@_rule("InitConstValueParams")
def _fill_value(reading: Reading, given: Scope, result: Value) -> None:
    value = given.get("init_value", Constant(0))
    if isinstance(value, RunTime):
        reading.reject("a run-time scalar as init_value of InitConstValueParams", "pass a constant")
    elif isinstance(plain(value), int):
        scalars.convert(reading, value, None, " as init_value of InitConstValueParams")


@_rule("sync_all", "ib_set", "ib_wait")
def _all_cores(reading: Reading, given: Scope, result: Value) -> None:
    if not plain(given.get("is_aiv_only", UNKNOWN)):
        reading.reject("is_aiv_only=False", "order the cube cores with cross_core_set_flag")


@_rule("VdeqInfo")
def _table_of_scales(reading: Reading, given: Scope, result: Value) -> None:
    for name, value in given.items():
        if isinstance(value, Group) and len(value.items) != 16:
            reading.reject(f"{len(value.items)} values as {name} of VdeqInfo", "give 16")


@_rule("gather_mask")
def _pattern(reading: Reading, given: Scope, result: Value) -> None:
    dst, pattern = dtype_in(given["dst"]), dtype_in(given["src1_pattern"])
    if dst and pattern and dst.bitwidth != pattern.bitwidth:
        reading.reject(f"a pattern of {pattern} for {dst}", f"use uint{dst.bitwidth}")


@_rule("select")
def _select(reading: Reading, given: Scope, result: Value) -> None:
    if "first" in given and given.keys() & {"src1", "mask"}:
        reading.warn(
            "pyasc drops src1 and mask from this select, and takes sel_mask for a source",
            "give src1 by position",
        )
    elif isinstance(mask := plain(given.get("mask", UNKNOWN)), list):
        first = reading.select_masks.setdefault(tuple(mask), reading.blocks[-1])
        if first not in reading.blocks:
            reading.reject(
                "this mask, which it keeps from a select in another block or function",
                "use the mask as a count, or call select with it once before both blocks",
                Location(*first.site, note="the first one is in here"),
            )


@_rule("set_pad_value")
def _pad_position(reading: Reading, given: Scope, result: Value) -> None:
    position = getattr(plain(given.get("pos", UNKNOWN)), "name", "MAX")
    if position not in ("MAX", "VECIN", "VECOUT"):
        reading.reject(f"{position} as pos of set_pad_value", "use VECIN, VECOUT or MAX")


@_rule("SliceInfo")
def _slice_info(reading: Reading, given: Scope, result: Value) -> None:
    for name in ("end_index", "burst_len"):
        if plain(given[name]) == 0:
            hint = "leave out an axis of which only the first row is copied"
            reading.reject(f"a constant 0 as {name} of SliceInfo", hint)


@_rule("adv.Matmul")
def _matmul(reading: Reading, given: Scope, result: Value) -> Value:
    types = [_field(given.get(name), "dtype") for name in "abc"]
    for dtype in (*types, _field(given.get("bias"), "dtype")):
        scalars.has_type(reading, dtype)
    config = given.get("matmul_config")
    for name, value in config.fields.items() if isinstance(config, Instance) else ():
        if isinstance(value, RunTime):
            reading.reject(f"a run-time scalar as {name} of a Matmul's config", "pass a constant")
    return reading.instance("Matmul", traits=tuple(types))


def _field(holder: Value | None, name: str) -> Any:
    if isinstance(holder, Record):
        return plain(holder.attributes.get(name, UNKNOWN))
    return getattr(plain(holder or UNKNOWN), name, UNKNOWN)


def _operand_types(reading: Reading, given: Scope, call: str) -> tuple[Any, ...] | None:
    """The types of A and B, which pyasc keeps only in Python."""
    matmul = given["self"]
    if isinstance(matmul, Instance) and matmul.rebuilt:
        hint = "call it in the function that makes the Matmul"
        reading.reject(f"{call} on a Matmul that has passed through a helper", hint)
    elif isinstance(matmul, Instance) and UNKNOWN not in matmul.traits:
        return matmul.traits[:2]
    return None


@_rule("Matmul.set_bias")
def _bias(reading: Reading, given: Scope, result: Value) -> None:
    types, bias = _operand_types(reading, given, "set_bias"), dtype_in(given["tensor"])
    if types and bias and (bias is INT32) != (set(types) == {DataType("int8")}):
        hint = "use int32 for int8 operands, and a float for others"
        reading.reject(f"a bias of {bias} here", hint)


@_rule("Matmul.set_tensor_a", "Matmul.set_tensor_b")
def _scalar_operand(reading: Reading, given: Scope, result: Value) -> None:
    if "scalar" in given and (types := _operand_types(reading, given, "a number as an operand")):
        if not types[0].is_float():
            reading.reject(f"a number as an operand of {types[0]}", "pass a tensor")
        scalars.convert(reading, given["scalar"], types[0], " as an operand")


@_rule("Matmul.iterate_all", "Matmul.iterate_batch")
def _waiting(reading: Reading, given: Scope, result: Value) -> None:
    tensor, waits = given["tensor"], given.get("wait_iterate_all", given.get("wait_iterate_batch"))
    to_gm = isinstance(tensor, Instance) and tensor.kind == "GlobalTensor"
    if to_gm and waits and plain(waits) is True and plain(given.get("sync", waits)):
        reading.reject("a wait flag together with sync=True", "pass sync=False")
    if "batch_a" in given:
        sequential = given["en_sequential_write"]
        if plain(sequential) is True:
            reading.reject("en_sequential_write=True in iterate_batch", "pass False")
        elif isinstance(sequential, RunTime):
            scalars.operate(reading, "==", sequential, Constant(0))


@_rule("adv.get_matmul_api_tiling")
def _l1_size(reading: Reading, given: Scope, result: Value) -> None:
    if plain(given["l1_size"]) == 0:
        reading.reject("0 as l1_size of get_matmul_api_tiling", "pass the size of L1")
