description: KLMS, KRLMS and KRMSE as classifiers, with controls.
report: kernel_costs
overrides:
  # The classes of rings and moons are balanced already.
  - paired: data=outliers,outliers,rings,moons data.balanced=false,true,false,false
  - data.scale=true
  - paired:
      - model=klms,krlms,krlms,krmse,krmse,krr
      - model.cost=mse,mse,mse,output_variance,output_variance,robust
      - model.step=0.04,0.1,0.1,0.1,0.1,0.1
      - model.penalty=1,1,4.5,1,5,1
  - model.sigma=0.25,0.5,1,2,4.5,5 model.ridge=0.1
  - model.epochs=10 model.shuffle=true
  - metrics=point metrics.extra=[error_rate]
grids:
  seeds: seed=range(20)
  pictures: seed=0 records=[regions]
