# Online: LMS regularized by the variance of the errors or outputs.
_target_: kexp.RLMS
