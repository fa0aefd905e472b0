import pytest
from prometheus_client.parser import text_string_to_metric_families

from streamseg import Settings, UsageError
from streamseg.config import load_configuration
from streamseg.core.stats import StreamStats
from streamseg.core.tags import EventBatch
from streamseg.core.zones import Zone
from streamseg.outputs.metrics import Metrics
from streamseg.storage.journal.event_log import EventLog
from tests.support.event_builder import make_event

POLYGON_TOML = "polygon = [[0, 0], [1, 0], [0, 0.5]]"
ZONE = Zone(polygon=((0, 0), (1, 0), (0, 0.5)))


@pytest.fixture
def load_settings(tmp_path):
    def load(text, profile="camera", **environment):
        path = tmp_path / "c.toml"
        path.write_text(f'[streams.door]\nsource = "a.mp4"\nprofile = "{profile}"\n{text}', "utf-8")
        return load_configuration(path, environment=environment).streams[0][1]

    return load


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("polygon = [[0, 0], [640, 0], [0, 360]]", "vertex 2: .* not pixels"),
        ("polygon = [[0, 0], [1, 1]]", "3 to 1000 vertices"),
        ("polygon = [[0, 0], [0.5, 0.5], [1, 1]]", "collinear"),
        ("polgon = [[0, 0], [1, 0], [0, 1]]", "did you mean polygon"),
        (f'{POLYGON_TOML}\nmin_duration = "30"', "min_duration: .* remove the quotes"),
        ("min_area = 0.1", "expected a table with polygon"),
        (f"{POLYGON_TOML}\nmin_area = 400", "min_area: .* fraction of the frame"),
    ],
)
def test_error_names_the_zone_and_the_cause(load_settings, body, expected):
    with pytest.raises(UsageError, match=f"streams.door: zones.दरवाज़ा: .*{expected}"):
        load_settings(f'[streams.door.zones."दरवाज़ा"]\n{body}')


def test_names_are_normalized(load_settings):
    table = f'[streams.door.zones."Tu\u0308r"]\n{POLYGON_TOML}\n'
    assert load_settings(table).zones == {"T\xfcr": ZONE}
    with pytest.raises(UsageError, match="different Unicode form"):
        load_settings(table + table.replace("u\u0308", "\xfc"))


def test_environment_replaces_the_zones(load_settings):
    table, variable = f"[streams.door.zones.gate]\n{POLYGON_TOML}", f"{{lawn = {{{POLYGON_TOML}}}}}"
    assert load_settings(table, STREAMSEG_ZONES=variable).zones == {"lawn": ZONE}


def test_zones_without_the_camera_profile_cause_a_warning(load_settings, caplog):
    load_settings(f"[streams.door.zones.gate]\n{POLYGON_TOML}", profile="broadcast")
    assert 'only with profile = "camera"' in caplog.text


def test_settings_with_zones_are_hashable_and_comparable():
    from_table = Settings().updated(zones={"gate": {"polygon": [[0, 0], [1, 0], [0, 0.5]]}})
    assert len({from_table, from_table.updated(), Settings(zones={"gate": ZONE}), Settings()}) == 2
    with pytest.raises(UsageError, match=r"zones\.gate: polygon"):
        Settings().updated(zones={"gate": {"polygon": [[0, 0]]}})


def test_metrics_separate_zones_from_the_whole_view():
    event_log = EventLog()
    metrics = Metrics(lambda: [StreamStats("tv", zones=dict.fromkeys(("gate", "lawn"), ZONE))], event_log)
    events = [
        make_event(f"condition.{edge}", 1, condition="activity", zone=zone)
        for edge, zone in [
            ("start", None),
            ("start", "gate"),
            ("end", "gate"),
            ("start", "gate"),
            ("end", None),
        ]
    ]
    metrics.write(event_log.append([EventBatch("tv", events)]))
    assert {
        (sample.name, sample.labels.get("zone")): sample.value
        for family in text_string_to_metric_families(metrics.render().decode())
        for sample in family.samples
        if sample.labels.get("condition") == "activity"
    } == {
        ("streamseg_condition_active", None): 0,
        ("streamseg_condition_starts_total", None): 1,
        ("streamseg_zone_condition_active", "gate"): 1,
        ("streamseg_zone_condition_starts_total", "gate"): 2,
        ("streamseg_zone_condition_active", "lawn"): 0,
        ("streamseg_zone_condition_starts_total", "lawn"): 0,
    }
