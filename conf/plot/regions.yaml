# Classes on two inputs: the decision regions
kind: regions
