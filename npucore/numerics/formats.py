"""The layouts in which a card stores tensors."""

from enum import IntEnum


class Format(IntEnum):
    """The vendor's 45 formats, with the numbers that graphs and dumps both use."""

    NCHW = 0
    NHWC = 1
    ND = 2
    NC1HWC0 = 3
    FRACTAL_Z = 4
    NC1C0HWPAD = 5
    NHWC1C0 = 6
    FSR_NCHW = 7
    FRACTAL_DECONV = 8
    C1HWNC0 = 9
    FRACTAL_DECONV_TRANSPOSE = 10
    FRACTAL_DECONV_SP_STRIDE_TRANS = 11
    NC1HWC0_C04 = 12
    FRACTAL_Z_C04 = 13
    CHWN = 14
    DECONV_SP_STRIDE8_TRANS = 15
    HWCN = 16
    NC1KHKWHWC0 = 17
    BN_WEIGHT = 18
    FILTER_HWCK = 19
    LOOKUP_LOOKUPS = 20
    LOOKUP_KEYS = 21
    LOOKUP_VALUE = 22
    LOOKUP_OUTPUT = 23
    LOOKUP_HITS = 24
    C1HWNCoC0 = 25
    MD = 26
    NDHWC = 27
    FRACTAL_ZZ = 28
    FRACTAL_NZ = 29
    NCDHW = 30
    DHWCN = 31
    NDC1HWC0 = 32
    FRACTAL_Z_3D = 33
    CN = 34
    NC = 35
    DHWNC = 36
    FRACTAL_Z_3D_TRANSPOSE = 37
    FRACTAL_ZN_LSTM = 38
    FRACTAL_Z_G = 39
    RESERVED = 40
    ALL = 41
    NULL = 42
    ND_RNN_BIAS = 43
    FRACTAL_ZN_RNN = 44


_NAMELESS = (Format.FRACTAL_ZZ, Format.RESERVED, Format.ALL, Format.NULL)
_NAMES = {each.value: each.name for each in Format if each not in _NAMELESS}


def get_format_name(number: int) -> str:
    """A format's name as the graph engine prints it, which is "UNKNOWN" for four of the 45."""
    return _NAMES.get(number, "UNKNOWN")
