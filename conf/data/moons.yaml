# Two classes: interleaved half circles
source: moons
