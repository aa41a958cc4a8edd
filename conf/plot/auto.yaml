# The first plot kind that applies to the data; for a sweep, figures of the swept keys
kind: auto
