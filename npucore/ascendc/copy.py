"""DataCopy and DataCopyPad in all their forms, and the atomic mode."""

from npucore.ascendc.routines.slices import SliceInfo, data_copy_slices
from npucore.isa.copy.atomics import (
    set_atomic_add,
    set_atomic_max,
    set_atomic_min,
    set_atomic_none,
    set_atomic_type,
)
from npucore.isa.copy.bursts import DataCopyParams, data_copy
from npucore.isa.copy.fractal import Nd2NzParams, Nz2NdParamsFull, data_copy_nd2nz, data_copy_nz2nd
from npucore.isa.copy.padded import (
    DataCopyExtParams,
    DataCopyPadParams,
    data_copy_pad,
    data_copy_pad_nd2nz,
    set_pad_value,
)
from npucore.isa.cube.enhanced import DataCopyEnhancedParams, data_copy_enhanced
from npucore.isa.cube.fixpipe import DataCopyCO12DstParams, data_copy_l0c
from npucore.isa.fields import Bits
