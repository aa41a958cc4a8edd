# Two classes: an elongated Gaussian beside a compact one
source: elongated
