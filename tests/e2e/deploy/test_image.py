"""The Dockerfile's own instructions, executed in a temporary directory."""

import json
import os
import re
import shlex
import shutil
import site
import subprocess
import sys
import sysconfig
from pathlib import Path

from tests.support.deploy import CHECKOUT, DEPLOY, get_http_status, replace_strings, start_process
from tests.support.mock_camera import MockCamera, write_camera_clip
from tests.support.programs import require_program
from tests.support.servers import HOST, find_free_port
from tests.support.waiting import wait_until

DIRECTORIES = ("/opt/streamseg", "/usr/src/streamseg", "/var/lib/streamseg", "/etc/streamseg", "/tmp/kernels")


def copy_context(target):
    for line in (CHECKOUT / ".dockerignore").read_text().splitlines():
        if line.startswith("!"):
            source, copy = CHECKOUT / line[1:], target / line[1:]
            copy.parent.mkdir(parents=True, exist_ok=True)
            if source.is_dir():
                shutil.copytree(source, copy, ignore=shutil.ignore_patterns("__pycache__"))
            else:
                shutil.copy(source, copy)


class Image:
    """The stages share one directory. Dependencies come from the tests' environment."""

    def __init__(self, root):
        self.root, self.port, self.last_arguments = root, find_free_port(), {}
        self._replacements = {directory: f"{root}{directory}" for directory in DIRECTORIES} | {
            "9464": self.port
        }
        if os.getuid():  # only root can change a directory's owner
            self._replacements["10001"] = os.getuid()
        self.environment = {"PATH": f"{Path(sys.executable).parent}:{os.defpath}", "HOME": str(root)}
        packages = Path(sysconfig.get_path("purelib", "venv", {"base": root / "opt/streamseg"}))
        packages.mkdir(parents=True)
        (packages / "dependencies.pth").write_text("\n".join(site.getsitepackages()))
        (root / "tmp").mkdir()
        (root / "tmp").chmod(0o1777)
        text = replace_strings((DEPLOY / "Dockerfile").read_text().replace("\\\n", ""), self._replacements)
        for instruction, argument_text in re.findall(r"^([A-Z]+) (.*)", text, re.MULTILINE):
            self._execute_instruction(instruction, argument_text)

    def _execute_instruction(self, instruction, argument_text):
        self.last_arguments[instruction] = argument_text
        if instruction in ("ARG", "ENV"):
            expanded = re.sub(r"\$(\w+)", lambda name: self.environment[name[1]], argument_text)
            self.environment |= dict(assignment.split("=", 1) for assignment in shlex.split(expanded))
        elif instruction == "COPY" and argument_text.startswith(". "):
            copy_context(Path(argument_text[2:]))
        elif instruction == "RUN":
            offline = {"PIP_NO_INDEX": "1", "PIP_NO_BUILD_ISOLATION": "0"}  # pip reads this 0 as "none"
            subprocess.run(
                argument_text, shell=True, check=True, cwd=self.root, env=self.environment | offline
            )

    def get_command(self, instruction):
        argument_text = self.last_arguments[instruction]
        return json.loads(argument_text[argument_text.index("[") :])

    def get_user_switch_command(self):
        if os.getuid():
            return []
        user, group = self.last_arguments["USER"].split(":")
        # It may read what root may, since Python and the tests' directories can be in root's home.
        read_capabilities = ["--inh-caps=+dac_read_search", "--ambient-caps=+dac_read_search"]
        return [
            require_program("setpriv"),
            f"--reuid={user}",
            f"--regid={group}",
            "--clear-groups",
            *read_capabilities,
        ]

    def is_healthy(self):
        command = [*self.get_user_switch_command(), *self.get_command("HEALTHCHECK")]
        return subprocess.run(command, env=self.environment, capture_output=True).returncode == 0


def test_the_image_starts_unprivileged_and_read_only_without_compiling(tmp_path):
    image = Image(tmp_path / "root")
    installation = image.root / "opt/streamseg"
    assert all(path.stat().st_mode & 0o004 for path in installation.rglob("*"))
    shutil.rmtree(image.root / "usr/src")
    subprocess.run(["chmod", "-R", "a-w", installation], check=True)
    assert subprocess.run(
        [*image.get_user_switch_command(), "touch", installation / "x"], capture_output=True
    ).returncode
    assert not image.is_healthy()

    log, events = tmp_path / "log", tmp_path / "events"
    with MockCamera(write_camera_clip(tmp_path / "clip.mp4")).start() as camera, events.open("wb") as output:
        config = image.root / "etc/streamseg/streamseg.toml"
        config.parent.mkdir(parents=True)
        config.write_text(
            f'publish = "tcp://{HOST}:{find_free_port()}"\n[streams.door]\nsource = "{camera.url}"'
        )
        command = [
            *image.get_user_switch_command(),
            *image.get_command("ENTRYPOINT"),
            *image.get_command("CMD"),
        ]
        with start_process(command, log, env=image.environment, cwd=image.root, stdout=output) as process:
            wait_until(lambda: get_http_status(image.port, "/readyz") == 200)
            assert image.is_healthy()
            assert Path("/proc", str(process.pid)).stat().st_uid != 0
            wait_until(lambda: '"shot.end"' in events.read_text())
            process.terminate()
            assert process.wait(30) == 0
        assert "compiling" not in log.read_text()

        # Kernels for another CPU are not reused, which also shows that compiling is logged.
        native = {name: value for name, value in image.environment.items() if "NUMBA_CPU" not in name}
        with start_process(command, log, env=native, cwd=image.root):
            wait_until(lambda: "compiling" in log.read_text())
            wait_until(image.is_healthy)
