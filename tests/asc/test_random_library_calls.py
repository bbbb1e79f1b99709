"""Mutated calls of asc.adv, asc.lib and asc.runtime end in a result, a finding or a clear error."""

import ast
import ctypes
import random
import sys
import warnings
from collections import defaultdict

import call_kit
import numpy as np
import pytest
from call_kit import SOCS, V220, mutate, unseeded

from npucore import asc
from npucore.asc import adv
from npucore.asc.lib import host, runtime
from npucore.asc.lib.runtime import support
from npucore.asc.runtime import compiler, config, jit, launcher
from npucore.device import Device

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="limits memory as Linux does")


def public(*modules):
    return {name: getattr(each, name) for each in modules for name in dir(each) if name[0] != "_"}


UNARY = """acos acosh asin asinh atan atanh ceil cos cosh digamma erf erfc floor frac lgamma log
    round sign sin sinh tan tanh trunc"""
SHAPED = "x = ub.f32; x.set_shape_info(ShapeInfo([8, 64], [8, 60])); "
KIND = "MatmulType(TPosition.GM, CubeFormat.ND, half)"
ROUTINES = [
    *(f"{name}(ub.f32, ub.f32, 64, ub.u8, False)" for name in UNARY.split()),
    "exp(ub.f16, ub.f16, 64, 5, ub.u8, True)",
    "power(ub.f32, ub.f32, ub.f32, 64, ub.u8)",
    "power(ub.i32, ub.i32, ub.i32, 64)",
    "xor(ub.i16, ub.i16, ub.i16, 64, ub.u8)",
    "axpy(ub.f32, ub.f16, 2.0, 64, ub.u8)",
    "quant(ub.i8, ub.f16, 2.0, 1.0, 64, ub.u8, False, QuantConfig(64, 0, 0, 256))",
    "concat(ub.f16, ub.f16, ub.f16, 2)",
    "extract(ub.f32, ub.u32, ub.f32, 2)",
    SHAPED + "softmax(ub.f32, ub.f32, ub.f32, x, SoftmaxTiling(), ub.u8, False, True)",
    *(
        SHAPED + "softmax(ub.f32, ub.f32, ub.f32, x, SoftmaxTiling(src_m=8, src_k=64, split_m=4, "
        f"split_k=64, split_size=256, reduce_k=8, reduce_size=32, range_m=2), data_format_nz={nz})"
        for nz in (False, True)
    ),
    (
        "rmsnorm(ub.f16, ub.f16, ub.f16, 0.01, RmsNormTiling(h_length=64, original_h_length=60, "
        "reciprocal_of_h_length=0.5, main_bsh_length=256, main_bs_length=4, "
        "main_bs_length_align=8, loop_round=2), ub.u8)"
    ),
    f"get_matmul_api_tiling(get_basic_config(16, 16, 16), {KIND}, {KIND}, {KIND}, {KIND}, 4096)",
    (
        "get_mm_config(MatmulShapeParams(16), MatmulQuantParams(True), MatmulBatchParams(True, 1), "
        "MatmulFuncParams(True)); MatmulApiStaticTiling(m=16)"
    ),
]
CONFIGS = [
    "MatmulConfig()",
    "get_basic_config(16, 16, 16)",
    "get_special_basic_config(16, 16, 16, 16, 32, 32, 1, 1)",
    "get_normal_config(False, False)",
    "get_ib_share_norm_config(False)",
    "get_mdl_config(False, False, 0)",
    "get_special_mdl_config(False, False, 0)",
]
AXES = ", ".join(
    f"{operand}_layout_info_{axis}={size}"
    for operand, s, d, rows in (("a", "s", "d", 16), ("b", "s", "d", 32), ("c", "s1", "s2", 16))
    for axis, size in zip(("b", s, "n", "g", d), (1, rows, 2, 1, 32), strict=True)
)
FACTORS = ("set_tensor_a(gm.f16, False)", "set_tensor_b(gm.f16[1024])")
C = "gm.f32[4096]"


def matmul(*steps, factors=FACTORS, kinds=("GM half",) * 2 + ("GM float32",), **options):
    """The lines that make a Matmul and use it. A step in brackets runs once for each tile."""
    layout, settings = options.get("layout", "NONE"), options.get("config", CONFIGS[0])
    types = ", ".join(
        f"MatmulType(TPosition.{place}, CubeFormat.ND, {dtype}, layout=LayoutMode.{layout})"
        for place, dtype in map(str.split, kinds)
    )
    return [
        f"mm = Matmul({types}, matmul_config={settings})",
        (
            "t = TCubeTiling(m=16, n=32, k_a=32, k_b=32, single_core_m=16, single_core_n=32, "
            f"single_core_k=32, base_m=16, base_n={options.get('base_n', 16)}, base_k=16, "
            "depth_a1=1, depth_b1=1, step_n=1, "
            f"is_bias=1, step_m=1, iterate_order=0, {AXES * (layout not in ('NONE', 'NORMAL'))})"
        ),
        "register_matmul(pipe, address, mm, t)",
        *(f"for _ in {step}" if ":" in step else f"mm.{step}" for step in (*factors, *steps)),
    ]


TO_UB = ("GM half", "GM half", "VECIN float32")
N_BATCH = {"layout": "NORMAL", "config": "get_normal_config(batch_loop=True)"}
WORKSPACE = f"set_workspace({C}, 4096)"
ANYWHERE = [
    *(matmul(f"iterate_all({C}, 0)", "end()", config=each) for each in CONFIGS),
    matmul("set_bias(gm.f32)", f"mm.iterate(False, True): mm.get_tensor_c({C}, 1, False)"),
    matmul(f"MatmulIterator(mm, False, None, True): mm.get_tensor_c({C})", "iterate()"),
    matmul("set_bias(gm.f32)", "disable_bias()", f"iterate_all({C})"),
    matmul("set_tail(8, 20, 30)", "set_single_shape(9, 17, 32)", f"iterate_all({C})", "init(t)"),
    matmul(
        f"iterate_all({C})",
        factors=("set_org_shape(16, 32, 32, 32, 48)", "set_hf32(False, 1)", *FACTORS),
    ),
    matmul(f"iterate_all({C}, 0, False, False, True)", "wait_iterate_all()"),
    matmul(f"iterate_all({C})", factors=("set_tensor_a(2)", "set_tensor_b(3)")),
    matmul("set_self_define_data(8)", "set_user_def_info(address)"),
    matmul(
        "set_quant_scalar(1065353216)", "set_quant_vector(gm.u64)", "iterate_all(gm.f16[8192])",
        factors=("set_tensor_a(gm.i8)", "set_tensor_b(gm.i8)"),
        kinds=("GM int8", "GM int8", "GM half"),
    ),
    *(
        matmul(f"iterate_batch({C}, 2, 2, False, 0, 0, 0)", layout=layout)
        for layout in ("NORMAL", "BSNGD", "SBNGD", "BNGS1S2")
    ),
    matmul(WORKSPACE, "iterate_n_batch(2, 2, 1, False)", **N_BATCH),
]  # fmt: skip
MIXED = [
    matmul(
        "iterate_all(ub.f32)", kinds=("VECOUT half", "VECOUT half", "VECIN float32"),
        factors=("set_tensor_a(ub.f16)", "set_tensor_b(ub.f16)"),
    ),
    matmul("mm.iterate(): mm.get_tensor_c(ub.f32, 0, True)", kinds=TO_UB),
    matmul(f"mm.iterate(): mm.get_tensor_c({C}, 0, True, True, ub.f32)"),
    matmul(WORKSPACE, "mm.iterate(False, False): mm.get_tensor_c(0, False, False)"),
    matmul(
        WORKSPACE, "mm.iterate(sync=False): mm.async_get_tensor_c(ub.f32)", "wait_get_tensor_c()"
    ),
    matmul("iterate_batch(ub.f32, 2, 2, True)", layout="NORMAL", kinds=TO_UB, base_n=32),
    matmul(
        f"iterate_batch({C}, 2, 2, False, sync=False, wait_iterate_batch=True)",
        "wait_iterate_batch()", layout="NORMAL",
    ),
    matmul(
        WORKSPACE, "iterate_n_batch(2, 2, 2, False, sync=False)",
        "get_batch_tensor_c(ub.f32, 2, 2, False, False)", "get_batch_tensor_c(2, 2, False, False)",
        **N_BATCH,
    ),
]  # fmt: skip
CUBE_ONLY = [
    matmul("mm.iterate(False, True, co1.f32): pass"),
    matmul("set_batch_num(2, 2)", f"iterate_batch({C}, False, 0, False)", layout="NORMAL"),
]
UNMODELLED = [matmul("set_sparse_index(gm.u8)"), matmul("get_offset_c()")]
PROGRAMS = [
    *(("\n".join(lines), config.KernelType.MIX_AIC_1_1) for lines in ANYWHERE + MIXED),
    *(("\n".join(lines), config.KernelType.AIC_ONLY) for lines in ANYWHERE + CUBE_ONLY),
]
IN_KERNEL = PROGRAMS + [(case, config.KernelType.AIV_ONLY) for case in ROUTINES]
STEPS = sorted({line for lines in ANYWHERE + MIXED + CUBE_ONLY + UNMODELLED for line in lines[2:]})

TYPE = "TPosition.GM, CubeFormat.ND, DataType.DT_FLOAT16"
SETTINGS = f"""set_a_type({TYPE}, False); set_b_type({TYPE}, True); set_c_type({TYPE})
    set_bias_type({TYPE}); enable_bias(True); set_org_shape(512, 512, 512)
    set_org_shape(512, 512, 512, 512); set_a_layout(1, 2, 3, 4, 5); set_b_layout(1, 2, 3, 4, 5)
    set_c_layout(1, 2, 3, 4, 5); set_batch_info_for_normal(2, 2, 16, 16, 16); set_batch_num(2)
    set_buffer_space(-1, -1, -1, -1); set_fix_split(32, 32, -1); set_sparse(True)
    set_split_range(64, 64, 64, 16, 16, 16); set_traverse(MatrixTraverse.FIRSTN)
    set_dequant_type(DequantType.TENSOR); set_double_buffer(True, True, True, True)
    set_mad_type(MatrixMadType.HF32); set_matmul_config_params(MatmulConfigParams(1, False))
    set_matmul_config_params(1, False, ScheduleType.OUTER_PRODUCT, MatrixTraverse.FIRSTM)"""
SHARING = """set_dim(8); enable_multi_core_split_k(True); set_single_shape(64, -1, -1)
    set_single_range(256, 256, 512, 16, 16, 16); set_align_split(32, 32, 32); get_single_shape()"""
RUNTIME = """use_model(None); use_npu(None); is_model(); is_available(); is_initialized()
    set_soc_version(current_platform()); get_soc_version(); check_device_handle(0)
    default_device(); current_device(); device_count(); set_device(0); reset_device(0)
    device_info(DeviceModuleType.RT_MODULE_TYPE_AICORE, DeviceInfoType.INFO_TYPE_CORE_NUM, 0)
    destroy_stream(create_stream(0)); synchronize(current_stream(0), 0); synchronize_device()
    free(malloc(64, MemoryType.RT_MEMORY_HBM, MallocPolicy.RT_MEMORY_POLICY_NONE)); free_mem()
    memcpy(on_device, 64, on_host, 64, MemcpyKind.RT_MEMCPY_HOST_TO_DEVICE)
    memcpy(on_host, 64, on_device, 64, MemcpyKind.RT_MEMCPY_DEVICE_TO_HOST)
    copy_data_from_device(on_host, on_device, 64); copy_data_to_device(on_host, 64)
    magic_elf_value(CoreType.AiCore); msprof_task_type(CoreType.AiCore)
    set_platform(Backend.Model, None, 0, True); ProfilingCommandHandle()
    MemorySizes(1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12); PlatformAscendCManager.get_instance(None)
    PlatformAscendCManager(); Stream(0); Memory(0); Kernel(0); Function(0)
    CompileOptions(False, kernel_type=KernelType.AIV_ONLY, opt_level=3); LaunchOptions(1, None)
    MockTensor(float32); MockValue(int32)"""
REFUSED = """register_device_binary_kernel(b'', 0); unregister_device_binary_kernel(0); acl_init()
    register_function(0, 'f', 0); launch_kernel(0, 1, []); call_print_interface(); c2c_ctrl_addr()
    set_pro_switch(0); acl_finalize(); npu_utils(); current_tick(); PlatformAscendC(0)"""
# Where these calls take a pointer. A made-up one would write wherever it points.
POINTERS = {"memcpy": (0, 2), "copy_data_from_device": (0, 1), "copy_data_to_device": (0,)}


HOST_MODULES = (compiler, config, jit, launcher, support, runtime, host)


def empty(x):
    pass


def each_of(calls):
    return [call.strip() for line in calls.splitlines() for call in line.split(";")]


def tiled(tiler, *settings):
    steps = ["set_shape(256, 512, 128)", *settings, "get_tiling(TCubeTiling())"]
    steps += ["get_base_m()", "get_base_n()", "get_base_k()"]
    steps += ["get_core_num()"] * (tiler != "MatmulApiTiling")
    return "\n".join([f"t = {tiler}(get_ascendc_platform())", *(f"t.{step}" for step in steps)])


ON_HOST = [
    *(tiled("MatmulApiTiling", each) for each in each_of(SETTINGS)),
    *(tiled("MultiCoreMatmulTiling", *each_of(SHARING)[:2], each) for each in each_of(SHARING)),
    tiled("BatchMatmulTiling", "set_batch_num(2)"),
    *each_of(RUNTIME),
    "jit(empty, debug=False); JITFunction(empty).set_arg_info_list(x='input')",
]


def in_kernel(case, kernel_type, soc=V220, noisy=False):
    return call_kit.run(case, soc, names=public(adv), kernel_type=kernel_type, noisy=noisy)


def on_host(case, soc=V220):
    """The error that the case ends in, and why that is our fault, if it is."""
    memory = bytearray(b"\xa5" * 192)
    inside = np.frombuffer(memoryview(memory)[64:128], np.uint8)
    names = public(asc, *HOST_MODULES) | {"np": np, "TCubeTiling": adv.TCubeTiling, "empty": empty}
    error, fault = None, ""
    with Device(soc), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        names.update(on_host=inside.ctypes.data_as(ctypes.c_void_p), on_device=runtime.malloc(4096))
        try:
            with call_kit._bounded():
                exec(compile(case, "<case>", "exec"), names)
        except (Exception, call_kit._OverdueError) as raised:
            error, fault = raised, call_kit._judge(case, raised, raised, raised.__traceback__)
    if set(memory[:64] + memory[128:]) != {0xA5}:
        fault = "wrote outside the array"
    return error, fault


def makes_up_a_pointer(case):
    return any(
        at < len(node.args) and not isinstance(node.args[at], ast.Name)
        for node in ast.walk(ast.parse(case))
        if isinstance(node, ast.Call)
        for at in POINTERS.get(getattr(node.func, "id", ""), ())
    )


def reordered(case, rng):
    """A Matmul's lines, with steps dropped, or put in from other programs."""
    lines = case.splitlines()
    for _ in range(rng.randrange(1, 4)):
        at = rng.randrange(2, len(lines) + 1)
        lines[at : at + (rng.random() < 0.3)] = rng.sample(STEPS, rng.randrange(3))
    return "\n".join(lines)


def kernel_faults(count, seed):
    rng, found = random.Random(seed), defaultdict(list)
    for number in range(count):
        case, kernel_type = IN_KERNEL[number % len(IN_KERNEL)]
        shuffles = case.startswith("mm") and rng.random() < 0.4
        case = reordered(case, rng) if shuffles else case
        case = case if shuffles and rng.random() < 0.5 else mutate(case, rng)
        soc = rng.choice((*SOCS, V220))
        outcome = in_kernel(case, kernel_type, soc, rng.random() < 0.3)
        if outcome.fault:
            found[outcome.fault].append(f"{outcome.error} ({soc}, {kernel_type.name})\n{case}")
    return dict(found)


def host_faults(count, seed):
    rng, found, seeds = random.Random(seed), defaultdict(list), ON_HOST + each_of(REFUSED)
    for number in range(count):
        case, soc = mutate(seeds[number % len(seeds)], rng), rng.choice(SOCS)
        if not makes_up_a_pointer(case):
            error, fault = on_host(case, soc)
            if fault:
                found[fault].append(f"{error} ({soc})\n{case}")
    return dict(found)


def test_every_public_call_has_a_case():
    # What the tilings inherit is tested with asc.Struct.
    assert set(unseeded(adv, [case for case, _ in IN_KERNEL] + STEPS)) <= set(dir(asc.Struct))
    for module in HOST_MODULES:
        imported = public(module).keys() - getattr(module, "__all__", public(module))
        assert set(unseeded(module, ON_HOST + each_of(REFUSED))) - imported == set()


def test_the_cases_start_out_valid():
    for case, kernel_type in IN_KERNEL:
        outcome = in_kernel(case, kernel_type)
        # Cases share one array, which is Matmul's workspace too, and fill no tensor.
        found = [each for each in outcome.findings if "16777216 bytes" not in each.hint]
        grave = {each.kind for each in found} - {"uninitialized", "not-portable", "race"}
        assert (outcome.error, grave) == (None, set()), case
    for case in ON_HOST:
        assert on_host(case) == (None, ""), case


@pytest.mark.parametrize("count", [300, pytest.param(3000, marks=pytest.mark.slow)])
@pytest.mark.parametrize("faults", [kernel_faults, host_faults])
def test_mutated_calls_end_well(faults, count):
    assert faults(count, seed=count) == {}
