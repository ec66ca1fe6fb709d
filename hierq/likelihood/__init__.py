"""Lanes of trials, the scan likelihood, its compiled kernels, and simulation."""
