# Kernel ridge regression; with its intercept, the least-squares SVM.
_target_: kexp.KernelRidge
