"""Checks that the labels which sinks require can occur."""

import logging

from streamseg.config.loading import Configuration
from streamseg.config.profiles import get_profile
from streamseg.config.rules import iter_mismatches
from streamseg.config.validation import redact_key
from streamseg.errors import UsageError
lazy from streamseg.analysis.labelling.models import load_text_model, select_prompts

log = logging.getLogger(__name__)


def validate_label_rules(configuration: Configuration) -> None:
    """Raise UsageError if a sink would never get some camera's `activity`, or names an unknown label."""
    for sink in configuration.sinks:
        if sink.rules.labels is None:
            continue
        stream_labels: dict[str, set[str]] = {}
        for source, settings in configuration.streams:
            is_selected = sink.streams is None or source.name in sink.streams
            if not (is_selected and get_profile(settings.profile).is_fixed_view):
                continue
            model = load_text_model(settings)
            if not (prompts := model and select_prompts(model, settings)):
                raise UsageError(
                    f"sinks.{sink.name}: labels: the stream {source.name} has no labels; "
                    'set descriptor = "siglip2" for it, or leave it out of the sink\'s streams'
                )
            stream_labels[source.name] = set(prompts)
        known = set[str]().union(*stream_labels.values())
        if known and (unknown := sorted(sink.rules.labels - known)):
            raise UsageError(
                f"sinks.{sink.name}: labels: no stream has {redact_key(unknown[0])!r}; "
                f"the labels are {', '.join(sorted(known))}"
            )
        if not stream_labels:
            log.warning("sinks.%s: labels: none of its streams reports activity", sink.name)
        for warning in iter_mismatches("labels", sink.rules.labels, stream_labels):
            log.warning("sinks.%s: %s", sink.name, warning)
