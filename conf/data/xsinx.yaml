# x sin x on [-10, 10], with noise
source: xsinx
