"""The GStreamer element, installed as a user would, and helpers that run it."""

import json
import os
import re
import sysconfig
import venv
from pathlib import Path

from tests.support.cli import run_streamseg

INSTALL = ["-c", "from streamseg_plugins.gstreamer.install import main; main()", "install"]


def create_environment(directory):
    """Environment variables with `directory` as HOME, and an active venv that has streamseg."""
    venv.create(directory / "venv", symlinks=True)
    packages = Path(sysconfig.get_path("purelib", "venv", {"base": directory / "venv"}))
    (packages / "streamseg.pth").write_text(
        f"import site; site.addsitedir({sysconfig.get_path('purelib')!r})"
    )
    variables = {name: value for name, value in os.environ.items() if not name.startswith("GST_")}
    return variables | {
        "HOME": str(directory),
        "GST_REGISTRY": str(directory / "registry.bin"),
        "PATH": f"{directory}/venv/bin:{os.environ['PATH']}",
    }


def install_element(variables, *arguments, python="python3"):
    return run_streamseg(*arguments, command=[python, *INSTALL], env=variables)


def launch_pipeline(variables, pipeline):
    return run_streamseg(*pipeline.split(), command=["gst-launch-1.0", "-m"], env=variables)


def parse_events_before_eos(output):
    """The events in what `gst-launch-1.0 -m` printed."""
    bodies = re.findall(r'json=\(string\)"(.*)";', output.partition("(eos)")[0])
    return [json.loads(re.sub(r"\\(.)", r"\1", body)) for body in bodies]


def run_scenario(variables, name, *arguments):
    """Call the function `name` of gstreamer_app.py, and return its result."""
    command = ["/usr/bin/python3", Path(__file__).parents[1] / "support/gstreamer_app.py"]
    result = run_streamseg(name, *arguments, command=command, env=variables)
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)
