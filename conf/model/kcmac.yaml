# Kernel CMAC, with weight smoothing.
_target_: kexp.KernelCMAC
