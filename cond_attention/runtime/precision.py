"""Chooses the precision that a model computes in, from the config's `dtype` and the hardware."""

import functools
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax.typing import DTypeLike

from cond_attention.runtime import devices

_CPU_INFO = Path("/proc/cpuinfo")
_BFLOAT16_CPU_FLAGS = {"avx512_bf16", "amx_bf16"}
_FIRST_JAX_FOR_CPU_BFLOAT16 = (0, 10)  # Earlier versions may convert the matrices back to float32.


class Precision(NamedTuple):
    """How a model computes. Its weights are float32 in any case."""

    dtype: DTypeLike  # The modules' `dtype`, which is that of the activations.
    rounds_matmuls: bool = False  # Float32 matrices are rounded to bfloat16 to be multiplied.

    def __str__(self) -> str:
        return "bfloat16 matmuls" if self.rounds_matmuls else str(self.dtype)

    def applied(self, function: Callable[..., Any]) -> Callable[..., Any]:
        """Returns the function with its matrix multiplications at this precision."""
        if not self.rounds_matmuls:
            return function

        @functools.wraps(function)
        def rounding(*args: Any, **kwargs: Any) -> Any:
            with jax.default_matmul_precision("bfloat16"):
                return function(*args, **kwargs)

        return rounding


def precision_for(setting: str) -> Precision:
    """Returns the precision for a value of `dtype`.

    An accelerator computes everything in bfloat16 faster. A CPU does so only for matrix
    multiplications, and "auto" leaves it in float32, so that a model gives the same answers on
    every CPU. Training first passes its setting through `training_dtype`.
    """
    if not devices.accelerated():
        return Precision(jnp.dtype("float32"), rounds_matmuls=setting == "bfloat16")
    if setting == "auto":
        setting = "bfloat16" if _accelerator_has_bfloat16() else "float32"
    return Precision(jnp.dtype(setting))


def training_dtype(setting: str) -> str:
    """Returns the value of `dtype` to train with, which is bfloat16 wherever that is faster.

    On a CPU, "auto" yields to a default matmul precision that the user has given JAX.
    """
    is_open = setting == "auto" and jax.default_matmul_precision.value is None
    return "bfloat16" if is_open and not devices.accelerated() and cpu_has_bfloat16() else setting


def training_precision(setting: str = "auto") -> Precision:
    """Returns the precision that training has with this value of `dtype`."""
    return precision_for(training_dtype(setting))


def cpu_has_bfloat16() -> bool:
    """Returns whether this JAX multiplies bfloat16 matrices with the CPU's own instructions."""
    if sys.platform != "linux" or jax.__version_info__ < _FIRST_JAX_FOR_CPU_BFLOAT16:
        return False
    return not _BFLOAT16_CPU_FLAGS.isdisjoint(_CPU_INFO.read_text().split())


def _accelerator_has_bfloat16() -> bool:
    """Returns whether the accelerator supports bfloat16 natively.

    NVIDIA GPUs do from compute capability 8. Earlier ones, such as the T4, emulate it.
    """
    major = str(getattr(jax.devices()[0], "compute_capability", "")).partition(".")[0]
    return not major.isdecimal() or int(major) >= 8
