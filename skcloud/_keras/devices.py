"""Where a network runs."""

from contextlib import nullcontext
from typing import Any

import keras

from skcloud._keras import backend


def choose_device(device: str) -> str:
    """Resolve a ``device`` parameter to "cpu" or "gpu"."""
    if device == "gpu" and not backend.has_gpu():
        raise RuntimeError(
            f"device='gpu', but {keras.backend.backend()} finds no GPU. Install its GPU build "
            "(for TensorFlow, skcloud's 'cuda' extra), or use device='auto'."
        )
    return "gpu" if device != "cpu" and backend.has_gpu() else "cpu"


def placed_on(device: str) -> Any:
    # Every backend takes the GPU unasked, and a scope of the user's then stays in force.
    return keras.device(backend.CPU) if device == "cpu" and backend.has_gpu() else nullcontext()
