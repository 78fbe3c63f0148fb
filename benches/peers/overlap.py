"""PyTorch as an expert drives it: in chunks, through pinned buffers, on several streams.

The benchmark puts this file in front of each script that uses it.
"""

from collections.abc import Callable, Sequence

import torch

SLOTS = 3
CHUNK_BYTES = [8 << 20, 2 << 20, 32 << 20]
Tensors = Sequence[torch.Tensor]


def overlapped(function: Callable[..., Tensors], inputs: Tensors, outputs: Tensors, chunk_bytes: int) -> Callable[[], None]:
    """A job that applies `function` to runs of rows. All cores copy ordinary memory to and from the buffers."""
    total = len(inputs[0])
    rows = min(total, max(1, chunk_bytes // max(whole[0].nbytes for whole in [*inputs, *outputs])))
    starts = range(0, total, rows)

    def buffers(arrays: Tensors) -> list[torch.Tensor | None]:
        pinned = lambda whole: torch.empty((rows, *whole.shape[1:]), dtype=whole.dtype, pin_memory=True)
        return [None if whole.is_cuda or whole.is_pinned() else pinned(whole) for whole in arrays]

    # The first run makes them, as ndstream's does.
    slots: list[tuple[torch.cuda.Stream, list[torch.Tensor | None], list[torch.Tensor | None]]] = []

    def parts(arrays: Tensors, buffers: list[torch.Tensor | None], start: int) -> list[tuple[torch.Tensor, torch.Tensor]]:
        """Each array's rows, and where the link reaches them."""
        own = [whole[start : start + rows] for whole in arrays]
        return [(part, part if buffer is None else buffer[: len(part)]) for part, buffer in zip(own, buffers)]

    def job() -> None:
        slots.extend((torch.cuda.Stream(), buffers(inputs), buffers(outputs)) for _ in range(SLOTS - len(slots)))
        is_staged = any(buffer is not None for buffer in slots[0][1] + slots[0][2])
        torch.cuda.synchronize()
        for turn in range(len(starts) + SLOTS):
            stream, ins, outs = slots[turn % SLOTS]
            if turn >= SLOTS and is_staged:
                stream.synchronize()
                for part, near in parts(outputs, outs, starts[turn - SLOTS]):
                    if near is not part:
                        part.copy_(near)
            if turn < len(starts):
                with torch.cuda.stream(stream):
                    gathered = (near if near is part else near.copy_(part) for part, near in parts(inputs, ins, starts[turn]))
                    results = function(*(near.cuda(non_blocking=True) for near in gathered))
                    for (_, near), result in zip(parts(outputs, outs, starts[turn]), results):
                        near.copy_(result, non_blocking=True)
        torch.cuda.synchronize()

    return job


