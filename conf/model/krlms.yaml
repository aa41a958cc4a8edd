# Online: kernel LMS regularized by the variance of the errors.
_target_: kexp.KRLMS
