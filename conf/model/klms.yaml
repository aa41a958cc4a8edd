# Online: kernel LMS, with a center for every row.
_target_: kexp.KLMS
