"""Checks of one fit: predictive checks, regressors and sensitivity to the priors."""
