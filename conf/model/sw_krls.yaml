# Online: kernel ridge on a sliding window.
_target_: kexp.SWKRLS
