"""The classifiers. Their public home is `skcloud`."""
