"""Saved models: the file format, its migration, and the public `save_model` and `load_model`."""
