# Online: kernel affine projection, on centers of limited coherence.
_target_: kexp.KAP
