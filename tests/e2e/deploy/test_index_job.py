"""The Indexed Job's own command line, with only its paths replaced."""

import json
import shutil

import yaml

from streamseg.storage.tags.library import read_library
from tests.support.cli import run_streamseg, write_three_shots
from tests.support.deploy import DEPLOY, replace_strings, run_program


def test_the_pods_that_share_the_index_volume_are_scheduled_on_one_node():
    template = yaml.safe_load((DEPLOY / "kubernetes-index/job.yaml").read_text())["spec"]["template"]
    (term,) = template["spec"]["affinity"]["podAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"]
    assert term["topologyKey"] == "kubernetes.io/hostname"
    assert term["labelSelector"]["matchLabels"] == template["metadata"]["labels"]


def test_the_shards_together_index_each_file_once(tmp_path):
    manifests = shutil.copytree(DEPLOY / "kubernetes-index", tmp_path / "manifests")
    job_file = manifests / "job.yaml"
    job_file.write_text(job_file.read_text().replace("completions: 4", "completions: 2"))
    job = yaml.safe_load(run_program("kustomize", "build", manifests))
    (container,) = job["spec"]["template"]["spec"]["containers"]
    mounts = {mount["mountPath"]: tmp_path / mount["name"] for mount in container["volumeMounts"]}
    mounts["/archive"].mkdir()
    video = write_three_shots(tmp_path / "news.mp4")
    expected = [str(shutil.copy(video, mounts["/archive"] / f"{number}.mp4")) for number in range(6)]
    sources = []
    for index in range(job["spec"]["completions"]):
        variables = {f"$({variable['name']})": variable.get("value", index) for variable in container["env"]}
        result = run_streamseg(*(replace_strings(text, mounts | variables) for text in container["args"]))
        assert result.returncode == 0, result.stderr
        shots = read_library(None, tmp_path / "index" / f"shard-{index}").shots
        assert json.loads(result.stdout)["shots"] == len(shots)
        sources += (shot.source for shot in shots)
    assert sorted(sources) == sorted(expected * 3)
