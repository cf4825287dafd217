"""Import Keras quietly, with settings that suit small networks and shared GPUs."""

import importlib
import os
import platform
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

# The backends read these once, as they load, so they cannot wait for a backend's own file.
# A value that the user has set stands.
_SETTINGS = {
    "TF_CPP_MIN_LOG_LEVEL": "3",
    "TF_FORCE_GPU_ALLOW_GROWTH": "true",
    "XLA_PYTHON_CLIENT_PREALLOCATE": "false",
}
if platform.machine() in ("x86_64", "AMD64"):
    # TensorFlow leaves oneDNN off on processors without AVX-512, where it is faster too.
    _SETTINGS["TF_ENABLE_ONEDNN_OPTS"] = "1"


def load_backend() -> Any:
    for name, value in _SETTINGS.items():
        os.environ.setdefault(name, value)
    with _native_stderr_hidden():
        import keras

        name = keras.backend.backend()
        if name not in ("tensorflow", "jax", "torch"):
            raise RuntimeError(f"Set KERAS_BACKEND to tensorflow, jax or torch; got {name!r}.")
        backend = importlib.import_module(f"skcloud._keras.backends._{name}")
        backend.has_gpu()  # the search for devices talks too
    return backend


@contextmanager
def _native_stderr_hidden() -> Iterator[None]:
    """TensorFlow writes its first lines straight to descriptor 2, at any log level."""
    sys.stderr.flush()
    original = os.dup(2)
    try:
        with open(os.devnull, "w") as nowhere:
            os.dup2(nowhere.fileno(), 2)
        yield
    finally:
        os.dup2(original, 2)
        os.close(original)
