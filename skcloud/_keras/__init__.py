"""Networks. Only this package imports Keras, and it is imported only when a network is needed."""

from skcloud._keras.startup import load_backend

backend = load_backend()
