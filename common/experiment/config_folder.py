"""Reading a folder of YAML as editors save it. An error names the file, the line and the cause."""

import io
import json
import re
from pathlib import Path

import yaml
from hydra._internal.core_plugins.file_config_source import FileConfigSource
from hydra.core.object_type import ObjectType
from hydra.plugins.config_source import ConfigResult
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from common.errors import UsageError
from common.experiment.hydra_keys import unsupported, unsupported_in

PRIMARY = "config"
YAML_ENDING = re.compile(r"\.ya?ml(\.txt|\.rtf)?$", re.IGNORECASE)  # as editors may save it
_GLOBAL_GROUPS = ("experiment/", "condition/")  # their files always set top-level keys
_PREAMBLE = re.compile(r"(?:\s*(?:[#%].*|---))*")
_PACKAGE = re.compile(r"#\s*@package\s+([^\s#]+)")
# What a word processor or a web page puts in place of a quote or a space. YAML reads it as text.
_LOOKALIKE = re.compile(r"^[\u2018-\u201f\xab]|(?:^|[:,-])\xa0|\xa0$|[\u200b\ufeff]")


class ConfigFolder(FileConfigSource):
    def file(self, config_path: str) -> Path:
        return Path(self.path, self._normalize_file_name(config_path))

    def misnamed(self, config_path: str) -> list[Path]:
        """Return the files that were probably meant as this config, such as `name.yml`."""
        wanted = self.file(config_path.removesuffix(".yml"))
        files = [file for file in sorted(wanted.parent.glob("*")) if YAML_ENDING.search(file.name)]
        return [file for file in files if YAML_ENDING.sub(".yaml", file.name) == wanted.name]

    def load_config(self, config_path: str) -> ConfigResult:
        file = self.file(config_path)
        text = _read_text(file)
        config = _parse(file, text)
        declared = _PACKAGE.search(_PREAMBLE.match(text)[0])  # type: ignore[index]
        implied = "_global_" if config_path.startswith(_GLOBAL_GROUPS) else None
        package = declared[1] if declared else implied
        if package == "_global_" and "hydra" in text:
            for key in unsupported_in(OmegaConf.to_container(config)):  # type: ignore[arg-type]
                raise UsageError(f"In {file}: {unsupported(key)}")
        return ConfigResult(self.provider, self.full_path(), config, {"package": package})

    @staticmethod
    def _normalize_file_name(filename: str) -> str:
        return f"{filename.removesuffix('.yaml')}.yaml"

    def list(self, config_path: str, results_filter: ObjectType | None) -> list[str]:
        """Leave out hidden names, such as `._orders.yaml` and `.ipynb_checkpoints`."""
        names = super().list(config_path, results_filter)
        return [name for name in names if not name.startswith(".")]


def _read_text(file: Path) -> str:
    content = file.read_bytes()
    try:
        return re.sub(r"\r\n?", "\n", content.decode(json.detect_encoding(content)))
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise UsageError(f"{file}, line {line}, is not UTF-8. Save the file as UTF-8.") from None


def _parse(file: Path, text: str) -> DictConfig:
    try:
        _refuse_lookalikes(file, text)
        config = OmegaConf.load(io.StringIO(text))
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line if error.problem_mark else 0
        cause = ", ".join(filter(None, [error.context, error.problem]))
        if "\t" in text.split("\n")[line]:
            cause = "YAML takes no tabs. Use spaces"
        raise UsageError(f"Cannot read {file}, line {line + 1}: {cause}.") from None
    except (yaml.YAMLError, OmegaConfBaseException, OSError, ValueError) as error:
        raise UsageError(f"Cannot read {file}: {str(error).splitlines()[0]}.") from None
    if not isinstance(config, DictConfig):
        raise UsageError(f"Cannot read {file}: it should hold lines such as `key: value`.")
    return config


def _refuse_lookalikes(file: Path, text: str) -> None:
    for token in () if text.isascii() else yaml.scan(text):
        if (
            isinstance(token, yaml.ScalarToken)
            and token.plain
            and (match := _LOOKALIKE.search(token.value))
        ):
            character = match[0][-1]
            kind = "quote" if character.isprintable() else "space"
            line = token.start_mark.line if token.start_mark else 0
            raise UsageError(
                f"Cannot read {file}, line {line + 1}: "
                f"U+{ord(character):04X} is a typographic {kind}. Type a plain one."
            )
