from npucore.contract.instructions import Op

OPS: tuple[Op, ...] = ()
