"""The hierarchical PyMC model, its sampling, and its results."""
