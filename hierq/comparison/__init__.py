"""Model comparison and model checks."""
