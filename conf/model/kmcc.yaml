# Online: kernel LMS that ignores outliers, by maximum correntropy.
_target_: kexp.KMCC
