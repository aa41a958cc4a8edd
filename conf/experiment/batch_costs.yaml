description: MSE, the variance cost and the consecutive cost as linear classifiers, with controls.
report: batch_costs
overrides:
  - paired:
      - data=elongated,elongated,label_noise,label_noise,outliers,outliers,outliers
      - data.balanced=false,true,false,true,false,true,false
      - data.order=by_class,by_class,by_class,by_class,by_class,by_class,scattered
  - paired:
      - model=mse,variance_mse,consecutive_mse,mse
      - model.cost=mse,output_variance,consecutive,robust
  - model.penalty=0.1,0.3,1,2,5,20,100,200
  - metrics=point metrics.extra=[error_rate]
grids:
  seeds: seed=range(20)
  pictures: seed=0 records=[regions]
