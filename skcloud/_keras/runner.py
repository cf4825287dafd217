"""Compiled forward passes."""

import math
import threading
from collections import OrderedDict
from collections.abc import Callable, Iterable
from typing import Any

import keras
import numpy as np
from keras import ops

from skcloud._keras import backend
from skcloud._keras.devices import placed_on

_PIXELS_A_BATCH = {"cpu": 2**19, "gpu": 2**22}
_MOST_ROWS_A_BATCH = 256


class Runner:
    """A compiled function from a batch to an array, with its model's weights as arguments."""

    def __init__(
        self, function: Callable[[Any], Any], weights: list[Any], device: str, constants: Any = ()
    ) -> None:
        self.weights, self.device = weights, device
        self._first_call = threading.Lock()
        self._is_traced = False
        with placed_on(device):
            self._own_values = [ops.convert_to_tensor(weight.value) for weight in weights]

        def stateless(batch: Any, values: list[Any]) -> Any:
            with keras.StatelessScope([*zip(weights, values, strict=True), *constants]):
                return function(batch)

        self._compiled = backend.compile_function(stateless)

    def values(self, replaced: Iterable[tuple[Any, Any]] = (), base: Any = None) -> list[Any]:
        """Tensors: ``base``, or the model's own weights, but for the ``(weight, value)`` pairs."""
        with placed_on(self.device):
            given = {id(weight): ops.convert_to_tensor(value) for weight, value in replaced}
            base = base or self._own_values
            return [given.get(id(w), value) for w, value in zip(self.weights, base, strict=True)]

    def __call__(self, inputs: np.ndarray, values: list[Any], batch_size: int) -> np.ndarray:
        results = []
        for start in range(0, len(inputs), batch_size):
            batch = inputs[start : start + batch_size]
            length = len(batch)
            if backend.NEEDS_FIXED_SHAPES and length > 1:
                fixed = min(16, batch_size) if length <= 16 else batch_size
                batch = np.resize(batch, (fixed, *batch.shape[1:]))
            with placed_on(self.device):
                result = self._run(ops.convert_to_tensor(batch), values)
            results.append(ops.convert_to_numpy(result)[:length])
        return np.concatenate(results)

    def _run(self, batch: Any, values: list[Any]) -> Any:
        if not self._is_traced:
            with self._first_call:
                result = self._compiled(batch, values)
                self._is_traced = True
                return result
        return self._compiled(batch, values)


def rows_per_batch(size: tuple[int, ...], n_views: int, device: str) -> int:
    fitting = _PIXELS_A_BATCH[device] // (math.prod(size[:2]) * n_views)
    return max(1, min(_MOST_ROWS_A_BATCH, fitting))


class RecentlyUsed:
    """Keeps the last few things that were built, and builds one at a time."""

    def __init__(self, most: int) -> None:
        self._most = most
        self._kept: OrderedDict[str, Any] = OrderedDict()
        self._guard = threading.Lock()

    def get(self, key: str, build: Callable[[], Any]) -> Any:
        with self._guard:
            self._kept[key] = found = self._kept.pop(key, None) or build()
            if len(self._kept) > self._most:
                self._kept.popitem(last=False)
            return found
