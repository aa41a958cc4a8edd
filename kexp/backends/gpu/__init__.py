"""The GPU back end, on PyTorch and Triton. Only `kexp.backends.devices` imports it."""
