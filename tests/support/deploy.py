"""Runs the contents of `deploy/` as local processes."""

import contextlib
import re
import shutil
import subprocess
from pathlib import Path

import httpx
import yaml

from streamseg.transport.keys import generate_key_files
from tests.support.cli import TIMEOUT_SECONDS
from tests.support.programs import require_program
from tests.support.servers import HOST

CHECKOUT = Path(__file__).parents[2]
DEPLOY = CHECKOUT / "deploy"
TOKEN = "a-token-for-the-tests"


def replace_strings(text, replacements):
    """Replace each key of `replacements` by its value, and 0.0.0.0 by the loopback address."""
    replacements = {"0.0.0.0": HOST} | replacements
    pattern = "|".join(map(re.escape, sorted(replacements, key=len, reverse=True)))
    return re.sub(pattern, lambda match: str(replacements[match[0]]), text)


def run_program(program, *arguments, **options):
    command = [require_program(program), *map(str, arguments)]
    result = subprocess.run(command, capture_output=True, text=True, timeout=TIMEOUT_SECONDS, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


@contextlib.contextmanager
def start_process(command, log, stop=subprocess.Popen.kill, **options):
    options = {"stdout": subprocess.DEVNULL} | options
    with log.open("ab") as file, subprocess.Popen(list(map(str, command)), stderr=file, **options) as process:
        try:
            yield process
        except AssertionError as error:
            error.add_note(f"{log.name}:\n{log.read_text()[-1500:]}")
            raise
        finally:
            stop(process)


def get_http_status(port, path, **options):
    with contextlib.suppress(httpx.TransportError):
        return httpx.get(f"http://{HOST}:{port}{path}", trust_env=False, **options).status_code


def render_kustomization(directory, worker_count=None):
    """The resources by kind, from a copy with secrets generated as the manual describes."""
    base = shutil.copytree(DEPLOY / "kubernetes", directory, ignore=shutil.ignore_patterns("secrets"))
    secrets = base / "secrets"
    secrets.mkdir()
    generate_key_files(secrets / "server")
    generate_key_files(secrets / "client")
    shutil.copy(secrets / "client.pub", secrets / "clients.txt")
    (secrets / "token").write_text(f"{TOKEN}\n")
    (secrets / "camera-password").write_text("p@ss#word\n")
    if worker_count:
        file = base / "kustomization.yaml"
        file.write_text(file.read_text().replace("count: 2", f"count: {worker_count}"))
    return {
        resource["kind"]: resource for resource in yaml.safe_load_all(run_program("kustomize", "build", base))
    }
