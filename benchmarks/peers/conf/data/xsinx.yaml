n_train: 200
n_test: 1000
