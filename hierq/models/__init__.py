"""The design, the priors and the hierarchy: what defines a posterior."""
