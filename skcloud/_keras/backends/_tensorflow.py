"""TensorFlow."""

from collections.abc import Callable
from typing import Any

import keras
import tensorflow as tf

CPU = "cpu:0"
SHORTEST_BATCH = 2  # a convolution of one row takes oneDNN 6 ms or more, ten times that of two
NEEDS_FIXED_SHAPES = False
FOLDS_CONSTANTS = True


def has_gpu() -> bool:
    return bool(tf.config.get_visible_devices("GPU"))


class BatchNormalization(keras.layers.BatchNormalization):
    """Keras's layer on TensorFlow's fused kernel, which saves a quarter of a step on a CPU."""

    def call(self, inputs: Any, training: bool | None = None, mask: Any = None) -> Any:
        if not (training and self.trainable and inputs.shape.rank == 4):
            return super().call(inputs, training=training, mask=mask)
        gamma, beta = (tf.convert_to_tensor(weight.value) for weight in (self.gamma, self.beta))
        outputs, *moments = tf.compat.v1.nn.fused_batch_norm(
            tf.cast(inputs, "float32"), gamma, beta, epsilon=self.epsilon
        )
        for moving, moment in zip((self.moving_mean, self.moving_variance), moments, strict=True):
            moving.assign(self.momentum * moving + (1 - self.momentum) * moment)
        return tf.cast(outputs, self.compute_dtype)


def compile_function(function: Callable[..., Any]) -> Callable[..., Any]:
    traced: list[Any] = []

    def call(batch: Any, *others: Any) -> Any:
        if not traced:  # a concrete function draws no warning about retracing
            any_length = tf.TensorSpec((None, *batch.shape[1:]), batch.dtype)
            graph = tf.function(function, autograph=False)
            traced.append(graph.get_concrete_function(any_length, *others))
        was_rounding = tf.config.experimental.tensor_float_32_execution_enabled()
        tf.config.experimental.enable_tensor_float_32_execution(False)
        try:
            return traced[0](batch, *others)
        finally:
            if was_rounding:
                tf.config.experimental.enable_tensor_float_32_execution(True)

    return call


def compile_steps(
    model: Any, optimizer: Any, objective: Callable[..., Any], set_rate: Callable[[Any], None]
) -> Callable[..., Any]:
    def step(batches: Any, index: Any) -> Any:
        *batch, rate = (part[index] for part in batches)
        with tf.GradientTape() as tape:
            loss, figures = objective(*batch)
        set_rate(rate)
        optimizer.apply(tape.gradient(loss, model.trainable_weights), model.trainable_weights)
        return figures

    def steps(batches: Any, count: Any) -> Any:
        total = step(batches, 0)
        if batches[0].shape[0] == 1:
            return total
        return tf.while_loop(
            lambda index, _: index < count,
            lambda index, total: (index + 1, total + step(batches, index)),
            (1, total),
            parallel_iterations=1,
        )[1]

    traced: list[Any] = []

    def call(batches: Any, count: int) -> Any:
        arguments = ([tf.convert_to_tensor(part) for part in batches], tf.constant(count))
        if not traced:
            traced.append(tf.function(steps, autograph=False).get_concrete_function(*arguments))
        return traced[0](*arguments)

    return call


def compile_gradient(function: Callable[[Any], Any]) -> Callable[[Any], Any]:
    return compile_function(lambda inputs: tf.gradients(function(inputs), inputs)[0])
