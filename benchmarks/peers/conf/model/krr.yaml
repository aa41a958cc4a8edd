sigma: 1.0
ridge: 0.1
