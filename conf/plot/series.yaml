# True and predicted test targets, in row order
kind: series
