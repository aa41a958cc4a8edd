# A stack of kernel models with learned input metrics: the most accurate choice for a table.
_target_: kexp.AutoRegressor
