# Predicted against true test targets
kind: scatter
