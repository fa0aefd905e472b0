"""The manifest that each training command writes beside its weights."""

import hashlib
import json


def compute_sha256(path):
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def get_manifest_path(weights_path):
    return weights_path.with_suffix(".manifest.json")


def write_manifest(weights_path, module, options, training_paths, note=None):
    """Record the command, its `options`, and the name and hash of the weights and of each training file."""
    manifest = {
        "command": f"python -m tests.training.{module}",
        "options": options,
        "weights": {weights_path.name: compute_sha256(weights_path)},
        "training_files": {path.name: compute_sha256(path) for path in sorted(training_paths)},
    }
    if note:
        manifest["note"] = note
    get_manifest_path(weights_path).write_text(json.dumps(manifest, indent=2) + "\n")
