"""Maximum likelihood on a grid, as in the two papers. Nothing here imports PyMC."""
