# Two Gaussian classes, with some wrong training labels
source: label_noise
