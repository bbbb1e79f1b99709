"""Golden arrays as records of the ops that they are named after."""

from collections import defaultdict

from npucore.dump._names import safe_name, short_name
from npucore.dump._runs import Place, Record, Side, grouped
from npucore.dump._tree import GoldenArray, Slot

_Target = tuple[Place, str, Slot]


def array_records(side: Side, arrays: list[GoldenArray], ours: list[Record]) -> list[Record]:
    """The latest run among the arrays. A record's op has the safe form of its name."""
    ops = {safe_name(record.op) for record in ours}
    by_name, shortened = _targets_by_name(ours), {short_name(op): op for op in ops}
    timed: dict[_Target, list[tuple[int, GoldenArray]]] = defaultdict(list)
    for array in arrays:
        op, slot, time = array.target(ops)
        op = shortened.get(op, op)
        if op not in ops:
            op, slot = by_name.get(array.name, (op, slot))
        timed[side.place_of(array.path.parent), op, slot].append((time, array))
    for series in timed.values():
        series.sort(key=lambda entry: entry[0])
    side.earlier += _drop_earlier(timed, ours)
    records: dict[tuple[Place, str, int], Record] = {}
    for (place, op, slot), series in timed.items():
        for turn, (time, array) in enumerate(series):
            new = Record(op=op, place=place, path=array.path, time=time)
            records.setdefault((place, op, turn), new).tensors[slot] = array
    return side.latest(list(records.values()))


def _drop_earlier(timed: dict[_Target, list[tuple[int, GoldenArray]]], ours: list[Record]) -> int:
    """Drop the arrays that earlier runs left in a plain folder, and say how many runs those were.

    Several times for one op are runs if the op ran once, or if every op has them in the same
    multiple. Otherwise they are steps or iterations, and all are wanted.
    """
    turns = grouped(ours, lambda record: safe_name(record.op))
    plain = [
        (series, turns[op])
        for (place, op, _), series in timed.items()
        if place.device is None and op in turns and series[0][0]
    ]
    multiples = {len(series) / len(records) for series, records in plain}
    repeats = len(multiples) == 1 and next(iter(multiples)).is_integer()
    earlier = 0
    for series, records in plain:
        if repeats or (len(records) == 1 and not records[0].origin.iteration):
            earlier = max(earlier, len(series) // len(records) - 1)
            del series[: -len(records)]
    return earlier


def _targets_by_name(ours: list[Record]) -> dict[str, tuple[str, Slot]]:
    """What `OP.NAME` stands for, and `NAME` where one op has it. An output wins over an input."""
    targets, owners = {}, defaultdict(set)
    for record in reversed(ours):
        op = safe_name(record.op)
        for slot in record.tensors:
            if name := record.name(slot):
                targets[f"{op}.{name}"] = op, slot
                owners[name].add(op)
    unique = ((name, *ops) for name, ops in owners.items() if len(ops) == 1)
    return targets | {name: targets[f"{op}.{name}"] for name, op in unique}
