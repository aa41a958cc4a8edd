defaults:
  - model: krr
  - data: xsinx
  - metrics: rmse
  - plot: none
  - _self_
seed: 0
