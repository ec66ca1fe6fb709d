"""From a traced step to machine code."""
