description: LMS and its variance-regularized form RLMS as classifiers, with controls.
report: online_costs
overrides:
  # The classes of rings are balanced already.
  - paired:
      - data=elongated,elongated,label_noise,label_noise,outliers,outliers,rings
      - data.balanced=false,true,false,true,false,true,false
  - data.scale=true
  - paired: model=lms,rlms,mse model.cost=mse,error_variance,robust
  - model.step=0.001,0.01,0.04,0.08 model.penalty=0.001,0.5
  - model.epochs=10 model.shuffle=true
  - metrics=point metrics.extra=[error_rate]
grids:
  seeds: seed=range(20)
  pictures: seed=0 records=[regions]
