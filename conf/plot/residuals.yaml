# Test errors against the predictions
kind: residuals
