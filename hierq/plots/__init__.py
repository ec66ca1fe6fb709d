"""Plots. Each returns a Matplotlib figure: a notebook shows it, and ``figure.savefig("name.pdf")`` keeps it."""

__all__: list[str] = []
