"""From any form of X to pixels. Nothing here imports Keras."""
