name: rmse
