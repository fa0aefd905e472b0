"""`streamseg-gstreamer install`: registers the element with GStreamer, and checks that it loads."""

import json
import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import click
import platformdirs

_DEBIAN_PACKAGES = (
    "gstreamer1.0-tools gstreamer1.0-python3-plugin-loader python3-gst-1.0 gir1.2-gst-plugins-base-1.0"
)
_SYSTEM_BIN_DIRECTORY = Path("/usr/bin")

# The loader imports from the package, so the element and its worker always have the same version.
_LOADER_TEMPLATE = '''"""Written by `streamseg-gstreamer install`. Delete this file to remove the element."""

__path__ = [{package!r}]

from gi.repository import Gst
from streamseg_element.element import Streamseg

Streamseg.python = {python!r}
__gstelementfactory__ = ("streamseg", Gst.Rank.NONE, Streamseg)
'''
_FIND_GI_SCRIPT = """
import gi, json, sys
gi.require_version("GstVideo", "1.0")
print(json.dumps(["python%d.%d" % sys.version_info[:2], gi.__path__[0]]))
"""


@click.group()
def main() -> None:
    """Set up streamseg's GStreamer element."""


@main.command()
@click.argument(
    "directory", required=False, type=click.Path(file_okay=False, resolve_path=True, path_type=Path)
)
def install(directory: Path | None) -> None:
    """Install the element into your GStreamer plugin directory, or into DIRECTORY for GST_PLUGIN_PATH."""
    probe = shutil.which("gst-inspect-1.0") and subprocess.run(
        [_SYSTEM_BIN_DIRECTORY / "python3", "-I", "-c", _FIND_GI_SCRIPT], capture_output=True
    )
    if not probe or probe.returncode:
        raise click.ClickException(
            f"GStreamer's Python support is missing. On Debian: apt install {_DEBIAN_PACKAGES}"
        )
    loader_path = (directory or Path.home() / ".gstreamer-1.0/plugins") / "python/streamseg_element.py"
    variables = {"GST_PLUGIN_PATH": str(directory)} if directory else {}
    try:
        _write_file(
            loader_path, _LOADER_TEMPLATE.format(package=str(Path(__file__).parent), python=sys.executable)
        )
        if (load_error := _try_load_element(variables)) and sys.prefix != sys.base_prefix:
            _add_gi_to_venv(*json.loads(probe.stdout))
            load_error = _try_load_element(variables)
        assignments = [f"{name}={shlex.quote(value)}" for name, value in variables.items()]
        if load_error:
            load_error = _try_load_element(
                variables | {"PATH": f"{_SYSTEM_BIN_DIRECTORY}:{os.environ['PATH']}"}
            )
            assignments.append(f'PATH="{_SYSTEM_BIN_DIRECTORY}:$PATH"')
    except OSError as error:
        raise click.ClickException(f"cannot write {error.filename}: {error.strerror}") from None
    if load_error:
        raise click.ClickException(
            f"GStreamer does not load {loader_path}. It needs {_DEBIAN_PACKAGES}. Its error: {load_error}"
        )
    command = " ".join([*assignments, "gst-inspect-1.0 streamseg"])
    click.echo(f"Wrote {loader_path}. Run GStreamer like this:\n{command}")


def _add_gi_to_venv(version: str, gi_directory: str) -> None:
    """GStreamer's Python uses the venv of the first python3 on PATH, and so cannot import `gi`.

    It reads that venv's site-packages for its own version, which streamseg's Python ignores.
    """
    if version != f"python{sys.version_info.major}.{sys.version_info.minor}":
        path = Path(sys.prefix, "lib", version, "site-packages/streamseg-gstreamer.pth")
        if os.access(sys.prefix, os.W_OK):
            _write_file(path, f"{Path(gi_directory).parent}\n")


def _try_load_element(variables: dict[str, str]) -> str:
    """Return GStreamer's error message, or "". Delete its registry first, which caches a failed loader."""
    cache = os.environ.get("GST_REGISTRY_1_0") or os.environ.get("GST_REGISTRY")
    for path in (
        [Path(cache)] if cache else platformdirs.user_cache_path("gstreamer-1.0").glob("registry.*.bin")
    ):
        path.unlink(missing_ok=True)
    result = subprocess.run(
        ["gst-inspect-1.0", "streamseg"], env=os.environ | variables, capture_output=True, text=True
    )
    return "" if result.returncode == 0 else " ".join(result.stderr.split()) or "no message"


def _write_file(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
