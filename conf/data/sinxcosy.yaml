# sin(x cos y) on a square, without noise
source: sinxcosy
