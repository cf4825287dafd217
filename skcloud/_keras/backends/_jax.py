"""JAX."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import keras

BatchNormalization = keras.layers.BatchNormalization
FOLDS_CONSTANTS = False
CPU = "cpu:0"
SHORTEST_BATCH = 1
NEEDS_FIXED_SHAPES = True


def has_gpu() -> bool:
    return jax.default_backend() == "gpu"


def compile_function(function: Callable[..., Any]) -> Callable[..., Any]:
    return jax.jit(jax.default_matmul_precision("highest")(function))


def compile_steps(
    model: Any, optimizer: Any, objective: Callable[..., Any], set_rate: Callable[[Any], None]
) -> Callable[..., Any]:
    trainable = model.trainable_weights
    ids = {id(variable) for variable in trainable}
    others = [variable for variable in model.variables if id(variable) not in ids]
    groups = (trainable, others, optimizer.variables)

    def evaluate(values: Any, other_values: Any, batch: Any) -> Any:
        mapping = list(zip([*trainable, *others], [*values, *other_values], strict=True))
        with keras.StatelessScope(mapping, collect_losses=True) as scope:
            loss, figures = objective(*batch)
        return loss, (figures, [scope.get_current_value(variable) for variable in others])

    def step(state: Any, batches: Any, index: Any) -> Any:
        values, other_values, moments = state
        *batch, rate = (part[index] for part in batches)
        gradients, (figures, other_values) = jax.grad(evaluate, has_aux=True)(
            values, other_values, batch
        )
        with keras.StatelessScope(list(zip(optimizer.variables, moments, strict=True))) as scope:
            set_rate(rate)
        moments = [scope.get_current_value(variable) for variable in optimizer.variables]
        values, moments = optimizer.stateless_apply(moments, gradients, values)
        return (values, other_values, moments), figures

    @partial(jax.jit, donate_argnums=0)
    def steps(state: Any, batches: Any, count: Any) -> Any:
        if len(batches[0]) == 1:
            return step(state, batches, 0)

        def body(index: Any, carried: Any) -> Any:
            state, figures = step(carried[0], batches, index)
            return state, carried[1] + figures

        return jax.lax.fori_loop(0, count, body, (state, jax.numpy.zeros(4)))

    def call(batches: Any, count: int) -> Any:
        state = tuple([variable.value for variable in group] for group in groups)
        state, figures = steps(state, batches, count)
        for group, values in zip(groups, state, strict=True):
            for variable, value in zip(group, values, strict=True):
                variable.assign(value)
        return figures

    return call


def compile_gradient(function: Callable[[Any], Any]) -> Callable[[Any], Any]:
    return jax.jit(jax.grad(function))
