# One period of a sine, with noise
source: sine
