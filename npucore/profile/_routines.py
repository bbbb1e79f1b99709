"""The basic vector instructions that a library routine stands for, per element.

These are assumed from the kind of formula that each needs, such as a range reduction and a
polynomial. They are not counted from the vendor's code. `add` stands for any full-rate instruction.
"""

from collections.abc import Mapping

_RECIPES: Mapping[str, Mapping[str, float]] = {
    "adv.ceil adv.floor adv.round adv.trunc": {"add": 1},
    "adv.frac adv.axpy": {"add": 2},
    "adv.quant adv.xor": {"add": 4},
    "adv.sign": {"add": 6},
    "adv.exp": {"exp": 1},
    "adv.log": {"ln": 1},
    "adv.power": {"ln": 1, "exp": 1, "add": 12},
    "adv.tanh": {"exp": 1, "div": 1, "add": 5},
    "adv.sinh adv.cosh": {"exp": 1, "div": 1, "add": 3},
    "adv.asinh adv.acosh": {"ln": 1, "sqrt": 1, "add": 6},
    "adv.atanh": {"ln": 1, "div": 1, "add": 4},
    "adv.sin adv.cos": {"add": 30},
    "adv.tan adv.erf": {"div": 1, "add": 26},
    "adv.asin adv.acos": {"sqrt": 1, "add": 50},
    "adv.atan": {"div": 3, "add": 60},
    "adv.erfc": {"exp": 1, "div": 2, "add": 36},
    "adv.lgamma adv.digamma": {"ln": 4, "div": 6, "add": 80},
    # A maximum and a sum along each row, a subtraction, an exponential and a division.
    "adv.softmax": {"exp": 1, "div": 1, "add": 3},
    "adv.rmsnorm": {"add": 4},
    "sort": {"sort32": 1},
    # Folding the repeats into one leaves a single short reduction.
    "reduce_sum": {"add": 1},
    "reduce_max": {"whole_reduce_max": 1},
    "reduce_min": {"whole_reduce_min": 1},
}

ROUTINES = {name: recipe for names, recipe in _RECIPES.items() for name in names.split()}
