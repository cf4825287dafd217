"""The transformers. Their public home is `skcloud`."""
