"""The compact network's optimiser."""

from typing import Any

import keras
from keras import ops

_FEWEST_CHANNELS = 8  # a kernel that reads the image's own few bands is left to Adam
_NEWTON_SCHULZ = (3.4445, -4.775, 2.0315)
_ADAM_SIZED = 0.2  # the usual root mean square of Adam's step, so that one rate serves both


@keras.saving.register_keras_serializable("skcloud")
class ConvMuon(keras.optimizers.AdamW):
    """AdamW, but a convolution steps along its orthogonalised momentum (Muon, Jordan et al. 2024).

    Keras's own Muon does this for dense kernels only.
    """

    def _backend_update_step(
        self, grads: Any, trainable_variables: Any, learning_rate: Any
    ) -> None:
        for gradient, variable in zip(grads, trainable_variables, strict=True):
            shape = variable.shape
            is_conv = variable.name == "kernel" and len(shape) == 4 and shape[2] >= _FEWEST_CHANNELS
            step = self._orthogonal_step if is_conv else self.update_step
            step(gradient, variable, learning_rate)

    def _orthogonal_step(self, gradient: Any, variable: Any, learning_rate: Any) -> None:
        stored = self._momentums[self._get_variable_index(variable)]
        momentum = self.beta_1 * stored + gradient
        self.assign(stored, momentum)
        x = ops.reshape(gradient + self.beta_1 * momentum, (-1, variable.shape[-1]))
        x /= ops.sqrt(ops.sum(x * x)) + 1e-7
        a, b, c = _NEWTON_SCHULZ
        for _ in range(4):
            gram = ops.matmul(ops.transpose(x), x)
            x = a * x + ops.matmul(x, b * gram + c * ops.matmul(gram, gram))
        size = learning_rate * _ADAM_SIZED * x.shape[0] ** 0.5
        self.assign_sub(variable, size * ops.reshape(x, variable.shape))
