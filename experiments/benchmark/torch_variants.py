"""The ways in which a PyTorch peer may run. All are timed, and the fastest counts."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils.flop_counter import FlopCounterMode

from experiments.benchmark.side import FLOAT32, Answers, Side

GPU = torch.cuda.is_available()
DEVICE = "cuda" if GPU else "cpu"
torch.backends.cudnn.benchmark = True
torch.backends.cudnn.allow_tf32 = False  # On a GPU, only the compared outputs use float32.

Given = dict[str, Any]  # The config, parameters and batch that our side passes to the peer.
Compiler = Callable[[Any], Any]  # Takes a module or a function, and returns the one to call.
# Takes a compiler and the dtype to compute in, and returns the function to time.
Builder = Callable[[Compiler, torch.dtype], Callable[[], int]]


def dtypes() -> list[torch.dtype]:
    """Returns the dtypes to time. A GPU that has bfloat16 is never faster in float32."""
    if GPU:
        has_bfloat16 = torch.cuda.is_bf16_supported(including_emulation=False)
        return [torch.bfloat16 if has_bfloat16 else torch.float32]
    has_bfloat16 = torch.ops.mkldnn._is_mkldnn_bf16_supported()
    return [torch.float32, torch.bfloat16] if has_bfloat16 else [torch.float32]


def variant_name(way: str, dtype: torch.dtype) -> str:
    return way + (FLOAT32 if dtype == torch.float32 else " in bfloat16")


def autocast(dtype: torch.dtype) -> torch.autocast:
    return torch.autocast(DEVICE, torch.bfloat16, enabled=dtype == torch.bfloat16)


def on_device(array: np.ndarray) -> Tensor:
    return torch.tensor(array, device=DEVICE)


def synchronised(count: int) -> int:
    """Waits for the GPU to finish its queued work, and returns `count`."""
    if GPU:
        torch.cuda.synchronize()
    return count


def peer_side(build: Builder, answers: Callable[[], Answers], cuda_graphs: bool = True) -> Side:
    """Returns a side that runs in each dtype, both eagerly and compiled."""
    compilers: dict[str, Compiler] = {"PyTorch": _unchanged, "torch.compile": torch.compile}
    if GPU and cuda_graphs:
        compilers["CUDA graphs"] = functools.partial(torch.compile, mode="reduce-overhead")
    runs = {
        variant_name(way, dtype): build(compiler, dtype)
        for way, compiler in compilers.items()
        for dtype in dtypes()
    }

    def flops_per_image() -> float:
        with FlopCounterMode(display=False) as counter:
            count = build(_unchanged, torch.float32)()
        return counter.get_total_flops() / count

    device_memory = torch.cuda.max_memory_allocated if GPU else int
    return Side(runs, answers, flops=flops_per_image, device_memory=device_memory)


def _unchanged(function: Any) -> Any:
    return function
