# Ridge regression on random Fourier features.
_target_: kexp.RandomFourierRidge
