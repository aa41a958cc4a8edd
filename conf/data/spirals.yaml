# Two classes: interleaved spirals of two turns
source: spirals
