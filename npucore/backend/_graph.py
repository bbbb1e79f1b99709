"""Reads `graph.toml`."""

from pathlib import Path

from npucore.backend._table import Table, one_of
from npucore.contract.graph import INNER_VALUES, SMALL_TYPES, GraphRules, OpRule, PrecisionMode
from npucore.numerics.dtypes import DTYPES
from npucore.numerics.formats import Format

_FLOAT = one_of((name for name, dtype in DTYPES.items() if dtype.kind == "float"), "float type")
_CARRIED = one_of(("float16", "bfloat16", "float32"), "float type")
_POSITION = one_of(map(str, range(10)), "position")
_LAYOUT = one_of(Format.__members__, "layout")


def read_graph_rules(path: Path) -> GraphRules:
    top = Table.read(path).only(
        "modes inference_mode training_mode dtypes white_list black_list overflow_dump_modes "
        "hf32 ops inner small_types fuses_layer_norms"
    )
    default = OpRule(dtypes=frozenset(top.words("dtypes", _FLOAT)))
    ops: dict[str, OpRule] = {}
    for row in top.tables("ops", optional=True):
        rule = _op_rule(row, top.get("dtypes", str))
        for name in row.words("types", str):
            if name in ops:
                row.refuse("types", f"{name} is listed twice")
            ops[name] = rule
    hf32 = top.table("hf32", optional=True).only("Conv MatMul")
    inference = top.word("inference_mode", PrecisionMode.parse)
    return GraphRules(
        modes=frozenset(top.words("modes", PrecisionMode.parse)),
        inference_mode=inference,
        training_mode=top.word("training_mode", PrecisionMode.parse, inference),
        default=default,
        ops=ops,
        white_list=frozenset(top.words("white_list", str, "")),
        black_list=frozenset(top.words("black_list", str, "")),
        hf32={family: hf32.get(family, bool) for family in hf32},
        overflow_dump_modes=top.words("overflow_dump_modes", str, ""),
        inner=_inner_values(top.table("inner", optional=True)),
        small_types=frozenset(top.words("small_types", one_of(SMALL_TYPES, "type"), "")),
        fuses_layer_norms=top.get("fuses_layer_norms", bool, False),
    )


def _inner_values(table: Table) -> dict[str, dict[str, dict[str, str]]]:
    found: dict[str, dict[str, dict[str, str]]] = {}
    for op_type in table.keyed(one_of(INNER_VALUES, "op type")):
        kernels = table.table(op_type)
        for dtype in kernels.keyed(_CARRIED):
            values = kernels.table(dtype).only(" ".join(INNER_VALUES[op_type]))
            found.setdefault(op_type, {})[dtype] = {v: values.word(v, _CARRIED) for v in values}
    return found


def _op_rule(row: Table, default_dtypes: str) -> OpRule:
    row.only("types dtypes cube widens inputs outputs float32_inputs")
    return row.build(
        OpRule,
        dtypes=frozenset(row.words("dtypes", _FLOAT, default_dtypes)),
        inputs=row.words("inputs", _LAYOUT, ""),
        outputs=row.words("outputs", _LAYOUT, ""),
        float32_inputs=tuple(map(int, row.words("float32_inputs", _POSITION, ""))),
    )
