"""One fit, its score and its figure, as a standalone script."""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from fitting import fit_and_score

model, X, y, rmse = fit_and_score()
Path("results.csv").write_text(f"rmse\n{rmse}\n")
x = np.linspace(-10, 10, 500)
plt.scatter(X[:, 0], y, s=8, label="samples")
plt.plot(x, x * np.sin(x), label="truth")
plt.plot(x, model.predict(x[:, None]), label="fit")
plt.legend()
plt.savefig("fit.png", dpi=150)
