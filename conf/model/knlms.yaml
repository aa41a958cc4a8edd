# Online: normalized kernel LMS, on centers of limited coherence.
_target_: kexp.KNLMS
