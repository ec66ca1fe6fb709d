"""Comparison of fits: LOO, WAIC, model selection and parity."""
