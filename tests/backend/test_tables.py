import re

import pytest

from npucore.backend import BackendError, KernelMode
from npucore.support.errors import UsageError

HARDWARE, GRAPH, SOCS = "hardware.toml", "graph.toml", "socs.toml"
VECTOR, RATES = "instructions/vector.toml", "rates.toml"


def read_everything(backend):
    (soc,) = backend.npucore_socs()
    backend.npucore_plan_cores(soc, KernelMode.AIV_ONLY, 1)
    for hook in ("instruction_set", "graph_rules", "memory_map", "rates"):
        getattr(backend, f"npucore_{hook}")(soc)


@pytest.mark.parametrize(
    ("file", "old", "new", "message"),
    [
        (HARDWARE, "event_ids = 8", "", "event_ids: is missing"),
        (HARDWARE, "event_ids = 8", "event_ids = 0", "event_ids: must be at least 1, not 0"),
        (HARDWARE, "event_ids = 8", 'event_ids = "8"', "event_ids: must be a whole number"),
        (HARDWARE, "event_ids = 8", "event_ids = true", "event_ids: must be a whole number"),
        (HARDWARE, "event_ids = 8", "event_ids =", "Invalid value (at line 3"),
        (HARDWARE, "cache_line", "cacheline", "unknown key 'cacheline'; did you mean cache_line?"),
        (HARDWARE, '"S V M', '"S VEC M', "cores.CORE.pipes: unknown pipe 'VEC'; use S, V, M"),
        (HARDWARE, "S_V V_S", "S-V V_S", "cores.CORE.events: 'S-V' must read SOURCE_DESTINATION"),
        (HARDWARE, '"UB"', '["UB"]', "cores.CORE.memories: must be a string"),
        (HARDWARE, "M_MTE1 = 3", "M_MTE = 3", "cores.CORE.preset_events.M_MTE: unknown pipe"),
        (HARDWARE, 'kind = "CORE"', 'kind = "core"', "blocks[0].slots[0].kind: unknown kind"),
        (HARDWARE, '[{ kind = "CORE" }]', "[]", "blocks[0].slots: must list at least one"),
        (HARDWARE, '[{ kind = "CORE" }]', '["CORE"]', "blocks[0].slots[0]: must be a table"),
        (HARDWARE, "[[blocks]]", "[blocks]", "blocks: must be a list of tables"),
        (HARDWARE, "AIC_ONLY", "AIV_ONLY", "blocks[0].modes: AIV_ONLY is listed twice"),
        (HARDWARE, '"float16 float32"', '"half"', "saturation.SATURATE: unknown dtype 'half'"),
        (HARDWARE, 'SATURATE = "float16 float32"', "", "saturation: must list at least one"),
        (HARDWARE, "alignment", "align", "memories.UB.align: unknown key"),
        (HARDWARE, "VECOUT VECCALC", "VECOUT GM", "memories.UB.positions: GM is listed twice"),
        (HARDWARE, '"GM>UB"', '"GM->UB"', "paths.MTE2: unknown memory 'GM-'; did you mean GM?"),
        (HARDWARE, '"UB>GM"', '"GM>UB"', "paths.MTE3: GM>UB is listed twice"),
        (SOCS, "[socs.Trial1]", "", "socs: is missing"),
        (SOCS, "[socs.Trial1]", "[socs.Trial1]\nL2_SIZE = 4e6", "socs.Trial1.L2_SIZE: must be"),
        (SOCS, "[device]", "[intrinsics.CUBE]\n[device]", "intrinsics.CUBE: unknown key"),
        (SOCS, "[device]", "[intrinsics.both]\nvadd = 1\n[device]", "intrinsics.both.vadd: must"),
        (GRAPH, '= "force_fp16"', '= "fp17"', "inference_mode: unknown precision mode 'fp17'"),
        (GRAPH, "cube = true", 'cube = "yes"', "ops[0].cube: must be true or false"),
        (GRAPH, "cube = true", 'inputs = "NZ"', "ops[0].inputs: unknown layout 'NZ'"),
        (GRAPH, "cube = true", 'float32_inputs = "-1"', "float32_inputs: unknown position '-1'"),
        (GRAPH, "dtypes", 'small_types = "int3"\ndtypes', "small_types: unknown type 'int3'"),
        (GRAPH, "dtypes", "inner.Relu = {}\ndtypes", "inner.Relu: unknown op type 'Relu'"),
        (GRAPH, "dtypes", 'inner.LayerNorm.float16.sum = ""\ndtypes', "unknown key 'sum'"),
        (GRAPH, "Conv2D", "MatMulV2", "ops[0].types: MatMulV2 is listed twice"),
        (GRAPH, '"float16 float32"', '"int8"', "dtypes: unknown float type 'int8'"),
        (VECTOR, 'div = "float16 float32"', 'div = ["float16"]', "div: must be a string"),
        (RATES, "l2_rate = 256", "", "l2_rate"),
        (RATES, "l2_rate = 256", "l2_rate = -1", "l2_rate"),
        (RATES, "vector_bytes", "vector_byte", "did you mean vector_bytes?"),
    ],
)
def test_a_broken_table_names_its_file_and_key(edited, file, old, new, message):
    with pytest.raises(BackendError, match=re.escape(message)) as caught:
        read_everything(edited((file, old, new)))
    assert file in str(caught.value).replace("\\", "/")


def test_a_broken_ffts_table_names_its_key(edited):
    with pytest.raises(BackendError, match=r"ffts\.routes\[0\]\.senders: unknown kind of core"):
        edited((HARDWARE, 'senders = "AIC"', 'senders = "CUBE"'), base="v220")


def test_a_size_that_names_no_figure_names_its_key(edited):
    with pytest.raises(UsageError, match=r"memories\.UB\.size in .*did you mean AICORE_UB_SIZE"):
        read_everything(edited((HARDWARE, "AICORE_UB_SIZE", "AICORE_UBSIZE")))


def test_tables_that_were_left_out_of_the_package_are_named(edited, tmp_path):
    backend = edited()
    for path in tmp_path.rglob("instructions/*"):
        path.unlink()
    with pytest.raises(BackendError, match=r"instructions holds no \.toml file"):
        read_everything(backend)
    (tmp_path / "trial" / SOCS).unlink()
    with pytest.raises(BackendError, match=r"cannot read .*socs\.toml"):
        read_everything(backend)


def test_instruction_rows_unite_across_files(edited):
    backend = edited((VECTOR, "# From", '\ufeffget_value = """\r\n  L1\r\n  UB"""\r\n# From'))
    assert backend.npucore_instruction_set(None)["get_value"] == {"GM", "UB", "L1"}
