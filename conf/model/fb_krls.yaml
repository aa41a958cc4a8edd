# Online: kernel ridge on a fixed number of rows, which deletes the least useful one.
_target_: kexp.FBKRLS
