# A nonlinear function that changes abruptly after half of the training rows
source: switching
