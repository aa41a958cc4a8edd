# Online: recursive least squares, with optional forgetting.
_target_: kexp.RLS
