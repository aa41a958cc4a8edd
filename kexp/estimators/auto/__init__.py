"""`model=auto`: a stack of kernel models with learned input metrics."""
