# Online: least mean squares.
_target_: kexp.LMS
