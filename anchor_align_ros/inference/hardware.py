"""Chooses the device and the precision."""

import platform
import re
from pathlib import Path
from typing import get_args

import torch

from anchor_align_ros.errors import InputError, unknown
from anchor_align_ros.inference.options import Precision


def choose_device(name: str, precision: str = "auto") -> torch.device:
    if precision not in get_args(Precision):
        raise unknown("precision", precision, get_args(Precision))
    if name == "auto":
        name = "cuda" if precision != "int8" and torch.cuda.is_available() else "cpu"
    if not re.fullmatch(r"cpu|cuda(:[1-9]?[0-9])?", name):
        raise unknown("device", name, ["auto", "cpu", "cuda", "cuda:N"])
    device = torch.device(name)
    if precision == "int8" and (device.type != "cpu" or platform.machine() != "x86_64"):
        raise InputError("int8 runs only on x86 CPUs. Leave out the precision.")
    if device.type == "cuda" and (device.index or 0) >= torch.cuda.device_count():
        raise InputError(
            f"There is no device {name!r}: torch {torch.__version__} sees {torch.cuda.device_count()} GPUs. "
            "Check the driver and the torch build, or use the device 'cpu'."
        )
    return device


def processor_name(device: torch.device) -> str:
    if device.type == "cuda":
        return torch.cuda.get_device_name(device)
    model = re.search(r"^model name\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    return f"{model[1] if model else platform.machine()} ({torch.backends.cpu.get_cpu_capability()})"


def has_bfloat16(device: torch.device) -> bool:
    """Whether the hardware multiplies bfloat16 itself. Emulation is several times slower than float32."""
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device)[0] >= 8
    # AMX implies AVX512-BF16. oneDNN's own test also accepts processors on which it emulates.
    return torch.cpu._is_avx512_bf16_supported() and torch.backends.mkldnn.is_available()


def choose_dtype(precision: str, device: torch.device) -> torch.dtype:
    """Under int8, that of all but the large products."""
    use_bfloat16 = has_bfloat16(device) if precision in ("auto", "int8") else precision == "bfloat16"
    return torch.bfloat16 if use_bfloat16 else torch.float32
