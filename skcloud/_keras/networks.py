"""Build a Keras model from a spec: the plain data that `classifiers._architectures` writes."""

import math
import random
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import keras
import numpy as np
from keras import ops

from skcloud._keras import backend, user_models
from skcloud._keras.variational import VariationalLayer, make_variational

Spec = dict[str, Any]

_building = threading.RLock()


@contextmanager
def seeded(seed: int = 0, precision: str = "float32") -> Iterator[None]:
    """Keras seeds new layers from Python's global generator: lend it ours, then put theirs back."""
    with _building:
        python_state, numpy_state = random.getstate(), np.random.get_state()  # noqa: NPY002
        their_policy = keras.config.dtype_policy()
        random.seed(seed)
        np.random.seed(seed)  # noqa: NPY002
        keras.config.set_dtype_policy("mixed_bfloat16" if precision == "bfloat16" else "float32")
        try:
            yield
        finally:
            keras.config.set_dtype_policy(their_policy)
            random.setstate(python_state)
            np.random.set_state(numpy_state)  # noqa: NPY002


class Network:
    """A model from normalised pixels to class scores, and the weights that a fit must store."""

    def __init__(
        self, spec: Spec, seed: int = 0, precision: str = "float32", for_training: bool = False
    ) -> None:
        self.spec = spec
        self.draws_per_pass = 1
        borrowed: list[Any] = []
        with seeded(seed, precision):
            if "function" in spec:
                self.model = user_models.build(spec)
            else:
                inputs = features = keras.Input(spec["input_shape"], name="pixels")
                if "backbone" in spec:
                    from skcloud._keras.backbones import build_trunk

                    trunk = build_trunk(**spec["backbone"], size=spec["input_shape"][:2])
                    features, borrowed = trunk(inputs), trunk.non_trainable_weights
                self.model = keras.Model(inputs, _chain(features, spec["layers"], for_training))
            if "bayesian" in spec:
                self.model, self.draws_per_pass = make_variational(self.model, **spec["bayesian"])
        self.variational = [x for x in self.model.layers if isinstance(x, VariationalLayer)]
        self.noise = [layer.noise for layer in self.variational]
        unstored = {id(weight) for weight in [*borrowed, *self.noise]}
        self.stored = [weight for weight in self.model.weights if id(weight) not in unstored]

    def __call__(self, images: Any, training: bool = False) -> Any:
        if "native_shape" in self.spec:
            images = ops.reshape(images, (-1, *self.spec["native_shape"]))
        return self.model(images, training=training)

    def logits(self, outputs: Any) -> Any:
        outputs = ops.cast(outputs, "float32")
        is_probability = self.spec.get("gives_probabilities", False)
        if outputs.shape[-1] == 1:  # one unit for two classes
            other = 1 - outputs if is_probability else 0 * outputs
            outputs = ops.concatenate([other, outputs], axis=-1)
        return ops.log(ops.maximum(outputs, 1e-30)) if is_probability else outputs

    def get_weights(self) -> list[np.ndarray]:
        return [np.array(ops.convert_to_numpy(weight)) for weight in self.stored]

    def set_weights(self, values: list[np.ndarray]) -> None:
        for weight, value in zip(self.stored, values, strict=True):
            weight.assign(value)


def glorot_uniform(shape: tuple[int, ...], rng: np.random.RandomState) -> np.ndarray:
    limit = math.sqrt(6 / (math.prod(shape[:-2]) * (shape[-2] + shape[-1])))
    return rng.uniform(-limit, limit, shape).astype(np.float32)


def _chain(x: Any, layers: list[tuple[str, dict[str, Any]]], for_training: bool) -> Any:
    """Keras layers by name, one after another. A "Tap" branches off; "Join" unites the taps."""
    taps: list[Any] = []
    for number, (kind, options) in enumerate(layers):
        name = f"{kind.lower()}_{number}"
        if kind == "Tap":
            for pool in options["pools"]:
                taps.append(getattr(keras.layers, pool)(name=f"{name}_{len(taps)}")(x))
        elif kind == "Join":
            x = keras.layers.Concatenate(name=name)(taps)
        elif kind == "BatchNormalization" and for_training:
            x = backend.BatchNormalization(**options, name=name)(x)
        elif "Dropout" in kind:
            # Without a seed, PyTorch would use its global generator. Each fit sets its own.
            x = getattr(keras.layers, kind)(**options, seed=0, name=name)(x)
        else:
            # Kernels are drawn in NumPy or loaded; a backend's own draw costs a compilation each.
            blank = {"kernel_initializer": "zeros"} if kind in ("Conv2D", "Dense") else {}
            x = getattr(keras.layers, kind)(**options, **blank, name=name)(x)
    return x
