"""The same fits as a stock Hydra application, with four config groups."""

from pathlib import Path

import hydra
from fitting import fit_and_score
from hydra.core.hydra_config import HydraConfig


@hydra.main(config_path="conf", config_name="config", version_base="1.3")
def main(config) -> None:
    rmse = fit_and_score(config.seed, **config.data, **config.model)[-1]
    results = Path(HydraConfig.get().runtime.output_dir) / "results.csv"
    results.write_text(f"{config.metrics.name}\n{rmse}\n")


if __name__ == "__main__":
    main()
