"""Model loading that the plugins of the extra `deep` share."""

import contextlib
import importlib.util
import logging
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from streamseg import UsageError


def require_extra(plugin: str) -> None:
    if not all(importlib.util.find_spec(module) for module in ("torch", "transformers")):
        raise UsageError(
            f"{plugin} needs the extra 'deep'; in a clone of streamseg, run: pip install '.[deep]'"
        )


def validate_model_directory(directory: str, model: str) -> Path:
    path = Path(directory).expanduser()
    if not (path / "config.json").is_file():
        raise UsageError(
            f"{directory!r} is not a model directory; run: hf download {model} --local-dir DIRECTORY"
        )
    return path


@contextlib.contextmanager
def report_load_errors(plugin: str, model: str, directory: Path | None) -> Iterator[None]:
    """Convert any exception to a one-line `UsageError`: the libraries' have no common base class."""
    try:
        yield
    except Exception as error:
        cause = str(error).strip().partition("\n")[0].rstrip(".")
        raise UsageError(
            f"cannot load {directory or model}: {cause}. With a network, run "
            f"'hf download {model} --local-dir DIRECTORY', then use --descriptor {plugin}:DIRECTORY"
        ) from error


def read_pretrained(class_name: str, source: str, architecture: str, *, is_offline: bool = True) -> Any:
    """Return the `transformers` model `class_name` in float32, with every weight read from safetensors."""
    import torch
    import transformers

    transformers.logging.disable_progress_bar()
    for library in ("transformers", "huggingface_hub"):
        logging.getLogger(library).setLevel(logging.CRITICAL)
    model, report = getattr(transformers, class_name).from_pretrained(
        source,
        local_files_only=is_offline,
        use_safetensors=True,
        dtype=torch.float32,
        output_loading_info=True,
    )
    if report["missing_keys"]:  # transformers would leave them random
        raise ValueError(f"its weights are not those of a {architecture} model")
    return model
