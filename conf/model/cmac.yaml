# Online: the classical CMAC network, with weight smoothing.
_target_: kexp.CMAC
