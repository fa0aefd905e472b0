"""Every Python name, parameter and attribute in the user documentation of fc9ee5f."""

import inspect
import pkgutil
from annotationlib import Format
from importlib.metadata import entry_points

import pytest

import streamseg
from streamseg.algorithms.reduction import RollingSegment

PUBLIC_NAMES = """Descriptor Event Gap HarmonicKMeans InputError Publisher Segmenter Settings Sink SourceError
StreamsegError Subscription UsageError analyze dtw read_codebook resegment subscribe"""
# Leading parameters in order, then "*", then parameters that are passed by keyword.
SIGNATURES = {
    "streamseg:analyze": "source * stream",
    "streamseg:Segmenter": "stream * executor wait codebook",
    "streamseg:Segmenter.push": "self frame time * format index",
    "streamseg:Segmenter.count_timecode": "self frame_rate first",
    "streamseg:Segmenter.flush": "self",
    "streamseg:Publisher": "endpoint * replay key allow insecure",
    "streamseg:Publisher.write": "self events",
    "streamseg:Publisher.close": "self",
    "streamseg:subscribe": "* streams types from_start cursor key server_key replay",
    "streamseg:Subscription.receive": "self timeout",
    "streamseg:Subscription.close": "self",
    "streamseg:read_codebook": "path",
    "streamseg:dtw": "a b * normalize",
    "streamseg:HarmonicKMeans": """n_clusters * regions weighting power averaging fuzzifier init n_init
        max_iter tol random_state""",
    "streamseg:HarmonicKMeans.fit_predict": "self",
    "streamseg:HarmonicKMeans.transform": "self",
    "streamseg:HarmonicKMeans.get_params": "self",
    "streamseg:HarmonicKMeans.set_params": "self",
    "streamseg:HarmonicKMeans.fit": "self",
    "streamseg:HarmonicKMeans.predict": "self",
    "streamseg:HarmonicKMeans.predict_proba": "self",
    "streamseg:resegment": "features clusters * source shortest least_change parameters",
    "streamseg.algorithms.cdms:CdmsParameters": """* layers consistency diversity temporal sparse_error
        neighbours source_rows own_rows pretraining iterations model_share rest penalty""",
    "streamseg.algorithms.reduction:reduce": "sequence regions",
    "streamseg.algorithms.reduction:schedule": "limit growth start step",
    "streamseg.algorithms.reduction:RollingSegment": "capacity",
    "streamseg.algorithms.reduction:RollingSegment.add": "self vector weight",
    "streamseg.algorithms.reduction:RollingSegment.reduced": "self regions",
    "streamseg.algorithms.matching:nearest": "query centroids * fuzzifier rivals",
    "streamseg.algorithms.matching:closest": "query centroids count",
    "streamseg.algorithms.matching:distances": "query centroids",
    "streamseg.algorithms.matching:memberships": "distances fuzzifier",
    "streamseg.algorithms.matching:iterative_dtw": "a b * growth tolerance max_regions",
    "streamseg.algorithms.matching:Match": "index distance membership",
    "streamseg.algorithms.matching:Ranking": "indices distances compared",
    "streamseg.algorithms.matching:Estimate": "distance regions",
    "streamseg.analysis.search:ShotIndex": "shots",
    "streamseg.analysis.search:ShotIndex.search": "self queries limit",
    "streamseg.analysis.search:Hit": "shot distance query",
    "streamseg_plugins.dinov2:Dinov2": "folder",
    "streamseg_plugins.dinov2:Dinov2.describe": "self image",
    "streamseg_plugins.mqtt:Mqtt": "* host port username password tls prefix client_id discovery",
    "streamseg_plugins.webhook:Webhook": "* url secret timeout",
}


@pytest.mark.parametrize("name", PUBLIC_NAMES.split())
def test_a_public_name_is_exported(name):
    assert name in streamseg.__all__
    assert getattr(streamseg, name) is not None


@pytest.mark.parametrize("name", SIGNATURES)
def test_a_callable_keeps_its_documented_parameters(name):
    signature = inspect.signature(pkgutil.resolve_name(name), annotation_format=Format.STRING)
    parameters = list(signature.parameters)
    leading, _, keywords = SIGNATURES[name].partition("*")
    assert parameters[: len(leading.split())] == leading.split()
    assert set(keywords.split()) <= set(parameters)


def test_documented_attributes_exist():
    end = streamseg.Segmenter().end
    assert (end.frame, end.time, RollingSegment().duration) == (0, 0, 0)
    assert {"cursor", "silent"} <= set(dir(streamseg.Subscription))
    gap = streamseg.Gap(reason="removed", endpoint="ipc://events")
    assert (gap.type, gap.reason, gap.endpoint) == ("gap", "removed", "ipc://events")


def test_errors_keep_their_base_classes():
    assert issubclass(streamseg.SourceError, streamseg.StreamsegError)
    assert {streamseg.UsageError, streamseg.StreamsegError, ValueError} <= set(streamseg.InputError.__mro__)


@pytest.mark.parametrize(
    ("group", "name"), [("sinks", "mqtt"), ("sinks", "webhook"), ("descriptors", "dinov2")]
)
def test_a_bundled_plugin_has_its_entry_point(group, name):
    assert entry_points(group=f"streamseg.{group}")[name].load().__name__ == name.capitalize()
