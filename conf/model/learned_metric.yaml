# Matérn kernel ridge on a learned linear metric of the inputs: one member of model=auto.
_target_: kexp.AutoRegressor
members: [metric_matern32]
