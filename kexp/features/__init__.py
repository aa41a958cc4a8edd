"""Feature maps and the other bases of fitted functions, one per class."""
