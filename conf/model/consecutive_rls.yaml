# Online: RLS that also penalizes the change between consecutive errors.
_target_: kexp.ConsecutiveRLS
