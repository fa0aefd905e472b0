"""The limit on a stream's number of zones."""

import pytest

from streamseg import InputError
from streamseg.core.settings import Settings
from tests.support.cli import run_streamseg

POLYGON = [[0, 0], [1, 0], [1, 1]]
MESSAGE = "101 zones exceed the limit of 100"


def test_too_many_zones_are_refused_with_the_limit(tmp_path):
    zones = {f"z{number}": {"polygon": POLYGON} for number in range(100)}
    assert len(Settings().updated(zones=zones).zones) == 100
    with pytest.raises(InputError, match=MESSAGE):
        Settings().updated(zones=zones | {"extra": {"polygon": POLYGON}})
    tables = "".join(f"[streams.door.zones.{name}]\npolygon = {POLYGON}\n" for name in (*zones, "extra"))
    (tmp_path / "streamseg.toml").write_text(f'[streams.door]\nsource = "door.mp4"\n{tables}')
    result = run_streamseg("run", "--config", tmp_path / "streamseg.toml")
    assert (result.returncode, MESSAGE in result.stderr) == (2, True)
