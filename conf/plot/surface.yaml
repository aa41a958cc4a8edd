# Two inputs: the samples, the absolute error, the true function and the model
kind: surface
