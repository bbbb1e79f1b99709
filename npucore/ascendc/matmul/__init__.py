"""The Matmul object: a whole product, tiled and moved by the vendor's library."""

from npucore.ascendc.matmul.engine import register_matmul
from npucore.contract.instructions import Op

OPS: tuple[Op, ...] = (Op("register_matmul", register_matmul),)
