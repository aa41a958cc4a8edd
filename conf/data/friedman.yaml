# Friedman's first function: five relevant inputs, and irrelevant ones
source: friedman
