# A filter of 4 taps to identify, from a noisy observation of its input
source: fir
