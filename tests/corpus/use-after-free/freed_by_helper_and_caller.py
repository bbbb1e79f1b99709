"""The helper has already freed the tensor that its caller frees."""

import asc
from asc.runtime import config


@asc.jit
def faulty():
    pipe, queue = asc.TPipe(), asc.TQue(asc.TPosition.VECIN, 1)
    pipe.init_buffer(queue, 2, 256)
    tile = queue.alloc_tensor(asc.float32)
    finish(queue, tile)
    queue.free_tensor(tile)  # error: use-after-free


@asc.jit
def finish(queue: asc.TQue, tile: asc.LocalTensor):
    queue.free_tensor(tile)  # error: use-after-free


config.set_platform(config.Backend.Model, "Ascend910A")
faulty[1]()
