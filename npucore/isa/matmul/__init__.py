"""The Matmul object: a whole product, tiled and moved by the vendor's library."""

from npucore.contract.instructions import Op
from npucore.isa.matmul.engine import register_matmul

OPS: tuple[Op, ...] = (Op("register_matmul", register_matmul),)
