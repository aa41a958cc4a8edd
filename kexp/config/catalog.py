"""The YAML files of the config groups. User files take precedence over packaged ones."""

from pathlib import Path
from typing import Any, cast

import yaml
from hydra import compose, initialize_config_dir
from hydra.core.override_parser.types import Quote, QuotedString
from hydra.errors import HydraException
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from kexp.core.errors import InputError, suggest_name
from kexp.core.paths import expand_user

type Settings = dict[str, Any]
GROUPS = ("model", "data", "metrics", "plot")

_PACKAGE_DIRECTORY = Path(__file__).resolve().parents[1]
# A wheel contains conf/ inside the package; a checkout has it beside the package.
PACKAGED_CONFIG_DIRECTORY = (
    _PACKAGE_DIRECTORY / "_conf"
    if (_PACKAGE_DIRECTORY / "_conf").is_dir()
    else _PACKAGE_DIRECTORY.parent / "conf"
)


def read_yaml(path: Path) -> Settings:
    try:
        content = OmegaConf.load(path)
    except (OSError, ValueError, yaml.YAMLError, OmegaConfBaseException) as error:
        raise InputError(f"Cannot read {path}: {' '.join(str(error).split())}") from None
    if not isinstance(content, DictConfig):
        raise InputError(f"{path} must contain `key: value` lines, not a list.")
    return cast(Settings, OmegaConf.to_container(content))


class Catalog:
    """Reads each file once, so that an edit during a command has no effect."""

    def __init__(self, config_dir: Path | None = None) -> None:
        self.directories = [PACKAGED_CONFIG_DIRECTORY]
        if config_dir is not None:
            directory = expand_user(config_dir).resolve()
            if not any(
                (directory / name).exists() for name in (*GROUPS, "experiment", "config.yaml")
            ):
                raise InputError(
                    f"--config-dir {config_dir} is not a config directory. Expected "
                    "files such as model/NAME.yaml, data/NAME.yaml or experiment/NAME.yaml."
                )
            self.directories.insert(0, directory)
        self._loaded: dict[tuple[str, str], Settings] = {}

    def list_files(self, group: str) -> dict[str, Path]:
        return {
            path.stem: path
            for directory in reversed(self.directories)
            for path in (directory / group).glob("*.yaml")
        }

    def list_names(self, group: str) -> list[str]:
        return sorted({*self.list_files(group), *(name for g, name in self._loaded if g == group)})

    def get_path(self, group: str, name: str) -> Path:
        files = self.list_files(group)
        if name not in files:
            hint = suggest_name(name, self.list_names(group))
            if group == "data" and Path(name).suffix not in ("", ".yaml"):
                hint = f"To read a file, write data=file data.path={name}."
            raise InputError(f"Unknown {group} {name!r}. {hint}")
        return files[name]

    def define_option(self, group: str, name: str, settings: Settings) -> None:
        if group == "data" and "_target_" in settings:
            settings = dict(settings)
            if "." not in (target := str(settings.pop("_target_"))):
                raise InputError(
                    f"The _target_ of data {name} must be MODULE.FUNCTION; got {target!r}."
                )
            settings["source"] = target
        self._loaded[group, name] = settings

    def load_option(self, group: str, name: str) -> Settings:
        if (group, name) not in self._loaded:
            settings = read_yaml(self.get_path(group, name))
            self.define_option(
                group,
                name,
                self._compose_option(group, name) if "defaults" in settings else settings,
            )
        return self._loaded[group, name]

    def get_description(self, group: str, name: str) -> str:
        path = self.get_path(group, name)
        if group == "experiment":
            return str(read_yaml(path).get("description", ""))
        first_line = path.read_text(encoding="utf-8-sig", errors="replace").partition("\n")[0]
        return first_line.lstrip("# ").strip() if first_line.startswith("#") else ""

    def _compose_option(self, group: str, name: str) -> Settings:
        """Hydra takes 0.1 s to start, so it composes only the files that have `defaults`."""
        packaged = QuotedString(f"file://{PACKAGED_CONFIG_DIRECTORY}", Quote.single).with_quotes()
        try:
            with initialize_config_dir(str(self.directories[0]), version_base="1.3"):
                config = compose(overrides=[f"+{group}={name}", f"hydra.searchpath=[{packaged}]"])
            return cast(Settings, OmegaConf.to_container(config[group]))
        except (HydraException, OmegaConfBaseException, RecursionError, ValueError) as error:
            cause = str(error).partition("\n")[0]
            raise InputError(
                f"Cannot resolve the `defaults` of {self.get_path(group, name)}: {cause}. "
                f"List other {group} files there, such as `defaults: [NAME]`."
            ) from None
