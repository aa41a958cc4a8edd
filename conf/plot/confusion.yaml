# Classes: the confusion matrix of the test rows
kind: confusion
