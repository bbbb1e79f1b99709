"""A valid use of each of `asc`'s calls, in the notation of `call_kit`."""


def _each(names, *forms):
    return [form.replace("@", name) for name in names.split() for form in forms]


def _lanes(names, operands, params):
    tails = ("128", f"64, 2, {params}", f"[255, 0], 2, {params}, True")
    return _each(names, *(f"@({operands}, {tail})" for tail in tails))


_UNARY, _BINARY = "UnaryRepeatParams(1, 1, 8, 8)", "BinaryRepeatParams(1, 1, 1, 8, 8, 8)"
_TWO, _THREE = "ub.f16, ub.f16", "ub.f16, ub.f16, ub.f16"
_LISTS = "MrgSortSrcList({0}, ub.{1}, ub.{1}, ub.{1}, ub.{1})"
_BURSTS = "DataCopyParams(2, 2, 1, 1)"
_ROWS = "DataCopyExtParams(2, 20, 0, 0, 0)"
_ND2NZ = "Nd2NzParams(1, 16, 32, 0, 32, 16, 1, 0)"

VECTOR = [
    *_lanes("abs exp ln reciprocal relu rsqrt sqrt", _TWO, _UNARY),
    *_lanes("bitwise_not", "ub.i16, ub.i16", _UNARY),
    *_lanes("add sub mul div max min add_relu sub_relu", _THREE, _BINARY),
    *_lanes("fused_mul_add fused_mul_add_relu mul_add_dst", _THREE, _BINARY),
    *_lanes("bitwise_and bitwise_or", "ub.i16, ub.i16, ub.i16", _BINARY),
    *_lanes("adds muls maxs mins leaky_relu axpy", f"{_TWO}, 2.0", _UNARY),
    *_lanes("shift_left shift_right", "ub.i32, ub.i32, 2", _UNARY),
    *_lanes("duplicate", "ub.f16, 1.0", "1, 8"),
    *_lanes("cast", "ub.f16, ub.f32, RoundMode.CAST_NONE", _UNARY),
    *_lanes("add_relu_cast sub_relu_cast mul_cast", f"ub.i8, {_TWO}", _BINARY),
    *_lanes("compare", f"ub.u8, {_TWO}, CMPMODE.LT", _BINARY),
    *_lanes("compare_scalar", "ub.u8, ub.f16, 1.0, CMPMODE.LT", _UNARY),
    *_lanes("select", f"ub.f16, ub.u8, {_TWO}, SelMode.VSEL_CMPMASK_SPR", _BINARY),
    *_lanes("select", "ub.f16, ub.u8, ub.f16, 1.0, SelMode.VSEL_TENSOR_SCALAR_MODE", _BINARY),
    *_lanes("set_deq_scale(2.0);add_deq_relu", "ub.f16, ub.i32, ub.i32", _BINARY),
    *_lanes("set_deq_scale(2.0,1,True);cast_deq", "ub.i8, ub.i16", _UNARY),
    *_each("gather scatter", f"@({_TWO}, ub.u32, 0, 1)", f"@({_TWO}, ub.u32, 0, [8, 0], 1, 8)"),
    *_each("reduce_max reduce_min reduce_sum", f"@({_THREE}, 300)", f"@({_THREE}, 64, 3, 8)"),
    *_each("whole_reduce_max whole_reduce_min whole_reduce_sum", f"@({_TWO}, 64, 2, 1, 1, 8)"),
    *_each("block_reduce_max block_reduce_min block_reduce_sum", f"@({_TWO}, 2, 128, 1, 1, 8)"),
    f"pair_reduce_sum({_TWO}, 2, [255, 0], 1, 1, 8)",
    f"repeat_reduce_sum({_TWO}, 2, 64, 0, 1, 1, 8)",
    f"compare({_TWO}, CMPMODE.LT, 128, {_BINARY}); get_cmp_mask(ub.u8)",
    f"set_cmp_mask(ub.u8); select({_THREE}, 1, {_BINARY}, SelMode.VSEL_CMPMASK_SPR)",
    f"set_cmp_mask(ub.f16); select(ub.f16, ub.u8, ub.f16, 1, {_BINARY})",
    (
        "set_deq_scale(ub.u64, VdeqInfo([1.0] * 16, [0] * 16, [True] * 16)); "
        "cast_deq(ub.i8, ub.i16, 128, True, False)"
    ),
    (
        "set_mask_count(); set_vector_mask(0, 300, dtype=half, mode=MaskMode.COUNTER); "
        f"add({_THREE}, 0, 1, {_BINARY}, False); set_mask_norm(); reset_mask()"
    ),
    (
        "set_vector_mask(9, dtype=half, mode=MaskMode.NORMAL); "
        f"whole_reduce_sum({_TWO}, 0, 2, 1, 1, 8, False); reset_mask()"
    ),
    f"brcb({_TWO}, 2, BrcbRepeatParams(1, 8))",
    f"copy({_TWO}, 64, 2, CopyRepeatParams(1, 1, 8, 8))",
    "gatherb(ub.u16, ub.u16, ub.u32, 2, GatherRepeatParams(1, 8))",
    f"gather_mask({_TWO}, 1, False, 0, GatherMaskParams(1, 2, 8, 0))",
    (
        f"gather_mask({_TWO}, ub.u16, True, 200, GatherMaskParams(1, 1, 8, 1)); "
        "get_gather_mask_remain_count()"
    ),
    f"bilinear_interpolation({_TWO}, ub.u32, ub.f16, 128, 2, False, 1, 128, 2, ub.u8)",
    f"transpose({_TWO})",
    f"transpose({_TWO}, ub.u8, TransposeParamsExt(1, 4, 4, 8, TransposeType.TRANSPOSE_NCHW2NHWC))",
    (
        "d = ub.f16; s = ub.f16; "
        f"trans_data_to_5hd([d[i] for d in [d] for i in {tuple(range(0, 256, 16))}], "
        "[s] * 16, TransDataTo5HDParams(False, False, 2, 16, 16))"
    ),
    f"proposal_concat({_TWO}, 2, 4); rp_sort16({_TWO}, 2); proposal_extract({_TWO}, 2, 4)",
    f"sort32({_TWO}, ub.u32, 2)",
    f"sort({_TWO}, ub.u32, ub.f16, 2, True); get_sort_len(32); get_sort_offset(32)",
    f"mrg_sort4(ub.f16, {_LISTS.format('half', 'f16')}, MrgSort4Info([8, 8, 8, 8], False, 15, 1))",
    (
        f"mrg_sort(ub.f32, {_LISTS.format('float32', 'f32')}, MrgSort4Info([8, 8, 8, "
        "8], True, 15, 1));"
        " get_mrg_sort_result()"
    ),
    f"mrg_sort(ub.f32, {_LISTS.format('float32', 'f32')}, [8, 8, 8, 8], array(uint32, 4), 15, 1)",
    *_each(
        "ub.f16,gm.f16 gm.f32,ub.f32 ub.i8,ub.i8", "data_copy(@, 64)", f"data_copy(@, {_BURSTS})"
    ),
    f"data_copy(ub.f16, gm.f16, {_ND2NZ})",
    "data_copy(gm.f16, ub.f16, Nz2NdParamsFull(1, 16, 32, 1, 16, 32, 1))",
    (
        "s = [SliceInfo(0, 15, 0, 1, 32), SliceInfo(0, 1, 0, 1, 2)]; "
        "data_copy(ub.f16, gm.f16, s, s, 2)"
    ),
    f"data_copy_pad(ub.f16, gm.f16, {_ROWS}, DataCopyPadExtParams(half, True, 1, 2, 1.0))",
    (
        "set_pad_value(number(1, half)); "
        "data_copy_pad(ub.f16, gm.f16, DataCopyParams(2, 20, 0, 0), "
        "DataCopyPadParams(False, 1, 2, 0))"
    ),
    f"data_copy_pad(gm.f16, ub.f16, {_ROWS})",
    *_each(
        "set_atomic_add set_atomic_max set_atomic_min",
        "@(half); set_atomic_type(half); data_copy(gm.f16, ub.f16, 64); set_atomic_none()",
    ),
    (
        "set_store_atomic_config(AtomicDtype.ATOMIC_F32, AtomicOp.ATOMIC_SUM); "
        "get_store_atomic_config()"
    ),
    "set_flag(HardEvent.MTE2_V, 1); wait_flag(HardEvent.MTE2_V, 1); pipe_barrier(PipeID.PIPE_V)",
    "cross_core_set_flag(1, 0, PipeID.PIPE_MTE3); cross_core_wait_flag(1, 0, PipeID.PIPE_S)",
    "sync_all(True)",
    "sync_all(gm.i32, ub.i32, 1)",
    "ib_set(gm.i32, ub.i32, 0, 0); ib_wait(gm.i32, ub.i32, 0, 0)",
    "wait_pre_block(gm.i32, ub.i32); notify_next_block(gm.i32, ub.i32)",
    "data_cache_clean_and_invalid(CacheLine.SINGLE_CACHE_LINE, gm.u64, DcciDst.CACHELINE_OUT)",
    "data_cache_preload(gm.u64, 0); icache_preload(2); get_icache_preload_status()",
    "data_sync_barrier(MemDsbT.ALL); get_arch_version(0)",
    (
        "check_local_memory_ia(CheckLocalMemoryIAParam(0, 0, 8, is_enable=True)); "
        "abs(ub.f16, ub.f16, 8)"
    ),
    "set_hccl_context(0, address); get_hccl_context(0)",
    "set_sys_workspace(address); get_sys_workspace()",
    *_each(
        "ascend_is_aic ascend_is_aiv get_block_idx get_block_num get_task_ratio "
        "get_data_block_size_in_bytes get_program_counter get_sub_block_idx get_sub_block_num "
        "get_system_cycle get_tiling_key init_soc_state metrics_prof_start metrics_prof_stop",
        "@()",
    ),
    "if not get_block_num(): trap(); inline('')",
    "scalar_cast(1.5, int32, RoundMode.CAST_ROUND)",
    *_each(
        "scalar_count_leading_zero count_bits_cnt_same_as_sign_bit print_time_stamp", "@(70000)"
    ),
    *_each("scalar_get_count_of_value scalar_get_sff_value", "@(9, 1)"),
    "ceildiv(number(9, int32), 2); static_assert(True, 'holds'); property(ONE_BLK_SIZE)",
    "ConstExpr.unwrap(ConstExpr(3))",
    "for i in range(0, 8, 2): break",
    "for i in static_range(0, 8, 2): break",
    "array(int32, 4, 0); array(half, [1.0, 2.0])",
    "printf('%d %f %s', 1, 2.0, 'three')",
    "dump_tensor(ub.f16, 0, 32, ShapeInfo([2, 16]))",
    "dump_acc_chk_point(gm.f16, 0, 16, 32)",
    (
        "t = DataType('int8'); t.is_float(); t.is_int(); t.is_numeric(); t.is_signed(); "
        "t.is_unsigned(); t.is_void(); t.sizeof()"
    ),
    (
        "s = ShapeInfo([2, 8], [2, 7], DataFormat.ND); s.shape(0); s.original_shape(1); "
        "get_shape_size(s); t = ub.f16; t.set_shape_info(s); t.get_shape_info()"
    ),
    (
        "t = GlobalTensor(); t.set_global_buffer(address, 64); t.get_phy_addr(1); t.get_size(); "
        "t.set_l2_cache_hint()"
    ),
    *_each("ub.f16 ub.i32 gm.f32 gm.u8", "t = @; t.set_value(3, 1); t.get_value(3); t(8)"),
    (
        "t = LocalTensor(half, TPosition.VECIN, 0, 64); duplicate(t, 1.0, 64); t.get_length(); "
        "t.get_position(); t.get_phy_addr(0); t.print(16)"
    ),
    (
        "t = buf.get(half); t.set_size(8); t.set_buffer_len(32); t.get_size(); t.set_user_tag(1); "
        "t.get_user_tag()"
    ),
    "t = ub.f16.reinterpret_cast(int16); t.set_addr_with_offset(ub.i16, 16); t.get_value(0)",
    "ub.f16.to_file('tensor.bin')",
    "duplicate(LocalTensorAuto(half, [4, 16]), 1.0, 64)",
    "m = LocalMemAllocator(Hardware.UB); m.alloc(TPosition.VECIN, half, 64); m.get_cur_addr()",
    "TPipe(); duplicate(pop_stack_buffer(half, TPosition.VECCALC), 1.0, 64); get_tpipe_ptr()",
    *_each(
        "TQue(TPosition.VECIN,2) TQueBind(TPosition.VECIN,TPosition.VECOUT,2)",
        "q = @; pipe.init_buffer(q, 2, 256); q.enque(q.alloc_tensor(half)); "
        "q.free_tensor(q.deque(half)); q.free_all_event()",
    ),
    (
        "que.has_idle_buffer(); que.has_tensor_in_que(); que.vacant_in_que(); "
        "que.get_tensor_count_in_que()"
    ),
    (
        "if not get_block_num(): que.init_buf_handle(0, 0, 0, 0, 0); "
        "que.init_start_buf_handle(0, 0, 0)"
    ),
    (
        "b = TBuf(TPosition.VECCALC); pipe.init_buffer(b, 256); b.get(half, 64); "
        "b.get_with_offset(32, 32, half)"
    ),
    (
        "p = TBufPool(TPosition.VECIN, 4); pipe.init_buf_pool(p, "
        "1024); s = TBufPool(TPosition.VECIN); "
        "p.init_buf_pool(s, 512); s.init_buffer(TQue(TPosition.VECIN, 1), 1, 64); "
        "s.init_buffer(TBuf(TPosition.VECCALC), 64); p.reset()"
    ),
    (
        "pipe.release_event_id(pipe.alloc_event_id(HardEvent.V_S), HardEvent.V_S); "
        "pipe.fetch_event_id(HardEvent.V_S)"
    ),
    "pipe.get_base_addr(TPosition.VECIN); pipe.reset(); pipe.init(); pipe.destroy()",
    "l = ListTensorDesc(tensor_list); l.init(tensor_list); l.get_size(); l.get_data_ptr(0, half)",
    (
        "d = TensorDesc(half); d.set_shape_addr(0); ListTensorDesc(tensor_list).get_desc(d, 0); "
        "d.get_dim(); d.get_index(); d.get_shape(0); d.get_data_obj(); d.get_data_ptr()"
    ),
]

_MMAD = "MmadParams(16, 16, 16, unit_flag=0, cmatrix_source=False, cmatrix_init_val=True)"
_FIXPIPE = "FixpipeParamsV220(16, 16, 16, 16, QuantModes.{})"
_AIPP = (
    "AippParams(half, AippPaddingParams(0), AippSwapParams(), AippSingleLineParams(), "
    "AippDataTypeConvParams(), AippChannelPaddingParams(0), AippColorSpaceConvParams())"
)

CUBE = [
    "data_copy(a1.f16, gm.f16, 256)",
    f"data_copy(a1.f16, gm.f16, {_ND2NZ})",
    "data_copy(c2.f32, a1.f32, DataCopyParams(1, 1, 0, 0))",
    *_each(
        "a2.f16,a1.f16 b2.f16,gm.f16", "load_data(@, LoadData2DParams(0, 2, 1, 0, 0, False, 0))"
    ),
    (
        "if not get_block_num(): load_data(a2.f16, a1.f16, LoadData2DParamsV2()); "
        "LoadData2dTransposeParamsV2()"
    ),
    "load_data(a2.f16, a1.f16, LoadData3DParamsV1([0, 0, 0, 0], 4, 4, 0, 0, 0, 0, 0, 1, 1, 1, 1))",
    (
        "set_load_data_boundary(0); set_load_data_padding_value(0); "
        "set_load_data_repeat(LoadDataRepeatParam(1, 0, 0)); "
        "load_data(a2.f16, a1.f16, LoadData3DParamsV2([0, 0, 0, 0], 4, 4, 16, 16, 16, 0, 0, 1, 1))"
    ),
    (
        "load_data(a2.f16, a1.f16, LoadData3DParamsV2([0, 0, 0, 0], 4, 4, 16, 16, 16)); "
        "load_data(a2.f16, a1.f16, LoadData3DParamsV2Pro(16, ext_config=0x100010))"
    ),
    "load_data_with_transpose(b2.f16, b1.f16, LoadData2dTransposeParams(0, 2, 1, 0, 0))",
    "load_data_with_sparse(b2.i8, b1.i8, b1.u8, LoadData2DParams(0, 1, 0))",
    (
        "w = b2.i8; load_data_with_sparse(w, b1.i8, b1.u8, LoadData2DParams(0, 1, 0)); "
        "mmad_with_sparse(co1.i32, a2.i8, w, MmadParams(16, 16, 64))"
    ),
    "init_const_value(a1.f16, InitConstValueParams(2, 2, 1, 1.0))",
    (
        f"set_aipp_functions(gm.u8, AippInputFormat.RGB888_U8, {_AIPP}); "
        "load_image_to_local(a1.f16, LoadImageToLocalParams(4, 4, 0, 0, 4, 0, 0, 1, 1))"
    ),
    (
        "set_aipp_functions(gm.u8, gm.u8, AippInputFormat.YUV420SP_U8, AippParams(int8)); "
        "load_image_to_local(a1.i8, LoadImageToLocalParams(4, 4, 0, 0, 4))"
    ),
    f"mmad(co1.f32, a2.f16, b2.f16, {_MMAD})",
    f"mmad(co1.f32, a2.f16, b2.f16, c2.f32, {_MMAD})",
    (
        "set_hf32_mode(True); set_hf32_trans_mode(True); set_mm_layout_transform(True); "
        f"mmad(co1.f32, a2.f32, b2.f32, {_MMAD})"
    ),
    f"fixpipe(gm.f16, co1.f32, {_FIXPIPE.format('F322F16')}, FixpipeConfig(CO2Layout.ROW_MAJOR))",
    f"fixpipe(gm.f16, co1.i32, a1.u64, {_FIXPIPE.format('VDEQF16')}, FixpipeConfig.cfg_nz())",
    (
        "set_fix_pipe_pre_quant_flag(0); FixpipeConfig.cfg_row_major(); "
        "data_copy(gm.f32, co1.f32, DataCopyCO12DstParams(16, 16, 32, 16))"
    ),
    (
        "data_copy(ub.f32, co1.f32, DataCopyParams(1, 1, 0, 0), "
        "DataCopyEnhancedParams(BlockMode.BLOCK_MODE_MATRIX, DeqScale.DEQ_NONE))"
    ),
]

# What is called on the host, as a kernel or a struct is declared.
DECLARATIONS = [
    "jit(auto_sync=True); CodegenOptions(); CompileOptions(); LaunchOptions(1)",
    (
        "S = type('S', (Struct,), {'n': Field(int32, 0)}); StructField(S); s = S(n=1); "
        "s.pack(); s.create_local(); s.addressof()"
    ),
]

SEEDS = [(case, False) for case in VECTOR + DECLARATIONS] + [(case, True) for case in CUBE]
