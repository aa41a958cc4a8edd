# Two classes: one ring inside another
source: rings
