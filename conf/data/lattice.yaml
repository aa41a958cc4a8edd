# Integer points of a box, for studying CMAC
source: lattice
