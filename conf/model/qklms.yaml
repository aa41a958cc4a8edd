# Online: quantized kernel LMS, in which nearby rows share a center.
_target_: kexp.QKLMS
