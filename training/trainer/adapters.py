"""LoRA, through peft. Its own module names stay out of our checkpoints."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from torch import nn


def add_adapters(backbone: nn.Module, rank: int, alpha: float) -> list[Any]:
    """To every linear layer, and gives those layers. The output layer is the embedding table, so it gets none."""
    from peft import LoraConfig, inject_adapter_in_model  # it imports transformers, which takes seconds
    from peft.tuners.lora import LoraLayer

    linears = [name for name, module in backbone.named_modules() if isinstance(module, nn.Linear)]
    config = LoraConfig(r=rank, lora_alpha=alpha, target_modules=linears, init_lora_weights="gaussian")
    inject_adapter_in_model(config, backbone)
    layers = [module for module in backbone.modules() if isinstance(module, LoraLayer)]
    for layer in layers:
        layer.cast_input_dtype_enabled = False  # or each input is widened, only for autocast to narrow it again
    return layers


@contextmanager
def adapters_off(layers: list[Any]) -> Iterator[None]:
    for layer in layers:
        layer.enable_adapters(False)
    try:
        yield
    finally:
        for layer in layers:
            layer.enable_adapters(True)


def stored_parameters(model: nn.Module) -> dict[str, nn.Parameter]:
    """By their names in a checkpoint: those of the plain model, and `<layer>.lora_A` and `<layer>.lora_B`."""
    return {
        name.replace(".base_layer.", ".").removesuffix(".default.weight"): parameter
        for name, parameter in model.named_parameters()
    }
