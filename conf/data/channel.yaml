# Bits to recover from a noisy, nonlinear channel
source: channel
