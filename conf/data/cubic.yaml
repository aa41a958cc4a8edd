# A cubic polynomial, from 15 noisy points
source: cubic
