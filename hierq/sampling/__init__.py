"""The compiled density, the moves that explore it, their adaptation, and when to stop."""
