# Online: kernel RLS with a sparse dictionary.
_target_: kexp.KRLS
