"""CSV and HTML files. Figures are in `kexp.report.plots`."""

import os

# Figures need no backend, but importing Matplotlib fails if this names one that is not installed,
# as it can in a process that Jupyter has started.
os.environ.pop("MPLBACKEND", None)
