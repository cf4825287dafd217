"""Networks from a user's build function, SciKeras's kind among them."""

import copy
import re
from collections.abc import Iterator
from typing import Any

import keras
import numpy as np
from keras import ops

_KEEPS_THE_SCALE = re.compile(
    "Input|Reshape|Flatten|Permute|Expand|Resizing|Sampling|Padding|Crop|Pool|Identity|Dropout"
    "|Random|Noise"
)


def call(spec: dict[str, Any]) -> Any:
    """The user's model, built, on inputs of its own shape."""
    model = spec["function"](**copy.deepcopy(spec["arguments"]))
    if not isinstance(model, keras.Model):
        raise TypeError(f"architecture= must return a keras.Model; it returned {type(model)}.")
    if not model.built:
        model(keras.Input(spec["native_shape"]))
    return model


def build(spec: dict[str, Any]) -> Any:
    model = call(spec)
    if spec["outline"] != _outline(model):
        raise ValueError(
            f"{spec['function']!r} now builds another network than it did at fit. Restore the "
            "function, or fit again."
        )
    return model


def describe(spec: dict[str, Any], may_resize: bool) -> dict[str, Any]:
    """What skcloud must know of the model, as entries for its spec."""
    model = call(spec)
    shape = tuple(model.input_shape[1:]) if hasattr(model, "input_shape") else spec["native_shape"]
    if None in shape:
        shape = spec["input_shape"]
    images = spec["input_shape"]
    if may_resize and shape[2:] == images[2:]:  # a size that is written into the function
        images = shape
    if shape not in (images, (np.prod(images),), images[:2] if images[2] == 1 else None):
        raise ValueError(
            f"The model takes inputs of shape {shape}, but the images have shape "
            f"{images}. Set image_size=, or build from the function's arguments."
        )
    noise = np.random.RandomState(0).uniform(size=(4, *shape)).astype(np.float32)
    outputs = ops.convert_to_numpy(ops.cast(model(noise, training=False), "float32"))
    n_classes = spec["n_classes"]
    if outputs.shape[1:] not in ((n_classes,), (1 if n_classes == 2 else n_classes,)):
        raise ValueError(
            f"The model gives outputs of shape {outputs.shape[1:]}, but y has {n_classes} classes."
        )
    layers = list(_flatten(model))
    is_sigmoid = getattr(layers[-1], "activation", None) is keras.activations.sigmoid
    is_softmax = outputs.shape[1] > 1 and np.allclose(outputs.sum(axis=1), 1, atol=0.02)
    return {
        "input_shape": images,
        "native_shape": shape,
        "outline": _outline(model),
        "gives_probabilities": bool(is_sigmoid or (is_softmax and outputs.min() >= 0)),
        "scales_pixels": scales_pixels(model),
    }


def compiled_loss(model: Any, labels: Any, outputs: Any, n_classes: int) -> Any:
    """Each row's loss as the function compiled it, or None if it left that to us."""
    if not getattr(model, "loss", None):
        return None
    loss = keras.losses.get(model.loss)
    if outputs.shape[-1] == 1:
        labels = ops.cast(labels[:, None], "float32")
    elif "sparse" not in getattr(loss, "__name__", type(loss).__name__).lower():
        labels = ops.one_hot(labels, n_classes)
    return getattr(loss, "call", loss)(labels, ops.cast(outputs, "float32"))


def _flatten(model: Any) -> Iterator[Any]:
    for layer in getattr(model, "operations", model.layers):
        yield from _flatten(layer) if isinstance(layer, keras.Model) else [layer]


def _outline(model: Any) -> list[Any]:
    return [
        (
            type(layer).__name__,
            getattr(getattr(layer, "activation", None), "__name__", None),
            [tuple(weight.shape) for weight in getattr(layer, "weights", [])],
        )
        for layer in _flatten(model)
    ]


def scales_pixels(model: Any) -> bool:
    """Whether the model does arithmetic of its own before its first learned layer."""
    for layer in _flatten(model):
        if hasattr(layer, "kernel") or getattr(layer, "trainable_weights", None):
            break
        if not _KEEPS_THE_SCALE.search(type(layer).__name__):
            return True
    return False
