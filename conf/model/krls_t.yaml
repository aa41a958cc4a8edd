# Online: the kernel RLS tracker, a Gaussian process with a fixed budget and forgetting.
_target_: kexp.KRLST
