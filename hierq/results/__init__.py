"""A hierarchical fit, its tables and its file."""
