# The defaults of `kexp run`, which an experiment or the command line may override
defaults:
  - model: krr
  - data: sinxcosy
  - metrics: auto
  - plot: auto
  - _self_

seed: 0
