"""PyTorch, run eagerly."""

from collections.abc import Callable
from typing import Any

import keras
import torch

BatchNormalization = keras.layers.BatchNormalization
FOLDS_CONSTANTS = False
CPU = "cpu"  # with an index, Keras's variables stop being parameters
SHORTEST_BATCH = 1
NEEDS_FIXED_SHAPES = False


def has_gpu() -> bool:
    return bool(torch.cuda.is_available())


def compile_function(function: Callable[..., Any]) -> Callable[..., Any]:
    def call(*arguments: Any) -> Any:
        with torch.no_grad(), torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
            return function(*arguments)

    return call


def compile_steps(
    model: Any, optimizer: Any, objective: Callable[..., Any], set_rate: Callable[[Any], None]
) -> Callable[..., Any]:
    def step(batches: Any, index: int) -> Any:
        *batch, rate = (part[index] for part in batches)
        loss, figures = objective(*batch)
        values = [weight.value for weight in model.trainable_weights]
        gradients = torch.autograd.grad(loss, values, allow_unused=True)
        with torch.no_grad():
            set_rate(rate)
            optimizer.apply(list(gradients), model.trainable_weights)
        return figures.detach()

    def call(batches: Any, count: int) -> Any:
        tensors = [keras.ops.convert_to_tensor(part) for part in batches]
        return sum(step(tensors, index) for index in range(count))

    return call


def compile_gradient(function: Callable[[Any], Any]) -> Callable[[Any], Any]:
    return lambda inputs: torch.autograd.grad(function(inputs.requires_grad_()), inputs)[0]
