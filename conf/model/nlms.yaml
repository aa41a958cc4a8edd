# Online: LMS with its step divided by each row's squared norm.
_target_: kexp.NLMS
