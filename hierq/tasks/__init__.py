"""Task designs, and the feedback that each option would give."""
