"""The keys of a sink's table that select which conditions it gets, and when."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from streamseg.config.profiles import get_profile
from streamseg.config.schedule import Schedule, parse_schedule, parse_timezone
from streamseg.config.validation import find_closest_match, prefix_errors, redact_key
from streamseg.core.events import BUILTIN_CONDITIONS, TAMPERING_CONDITIONS
from streamseg.core.settings import Settings
from streamseg.errors import UsageError

RULE_KEYS = ("conditions", "zones", "labels", "cooldown", "schedule", "timezone", "always_armed")
_FAULT_CONDITIONS = frozenset({*TAMPERING_CONDITIONS, "black", "frozen", "bars", "silence"})
_DETECTOR_BY_CONDITION = {
    **dict.fromkeys((*TAMPERING_CONDITIONS, "lighting"), "tampering"),
    "activity": "activity",
    "bars": "bars",
    "frozen": "freeze",
}
_MAX_COOLDOWN_SECONDS = 7 * 86_400


class SinkRules(NamedTuple):
    conditions: frozenset[str] | None = None
    zones: frozenset[str] | None = None
    cooldown: float = 0.0
    schedule: Schedule | None = None
    always_armed: frozenset[str] | None = _FAULT_CONDITIONS
    """The conditions that disarming does not suppress; None for all."""
    labels: frozenset[str] | None = None
    """An `activity` must get one of these, or be unverified."""

    def is_selected(self, condition: str, zone: str | None) -> bool:
        """`zones` does not exclude conditions that have no zones, such as tampering."""
        return (self.conditions is None or condition in self.conditions) and (
            self.zones is None or zone in self.zones or (zone is None and condition != "activity")
        )

    def is_always_armed(self, condition: str) -> bool:
        return self.always_armed is None or condition in self.always_armed


def pop_rules(options: dict[str, Any]) -> SinkRules:
    """Remove `RULE_KEYS` from `options`, and parse them."""
    cooldown = options.pop("cooldown", 0)
    if type(cooldown) not in (int, float) or not 0 <= cooldown <= _MAX_COOLDOWN_SECONDS:
        hint = ", without quotes or a unit" if isinstance(cooldown, str) else ""
        raise UsageError(f"cooldown: expected a number of seconds from 0 to {_MAX_COOLDOWN_SECONDS}{hint}")
    conditions, zones = pop_names(options, "conditions"), pop_names(options, "zones")
    schedule, always_armed = _pop_schedule(options), _pop_always_armed(options)
    return SinkRules(conditions, zones, cooldown, schedule, always_armed, pop_names(options, "labels"))


def pop_names(options: dict[str, Any], key: str) -> frozenset[str] | None:
    match options.pop(key, None):
        case None:
            return None
        case str(name):
            return frozenset([name])
        case [*names] if names and all(isinstance(name, str) for name in names):
            return frozenset(names)
    raise UsageError(f"{key}: expected a list of {'ranges' if key == 'schedule' else 'names'}")


def validate_rule_names(rules: SinkRules, streams: Sequence[Settings]) -> None:
    """Reject a zone or condition that none of `streams` can report, since its alerts would be lost."""
    checks = [("zones", rules.zones, [zone for settings in streams for zone in settings.zones])]
    if not any(settings.detectors for settings in streams):  # a plugin detector can report any condition
        checks.append(("conditions", rules.conditions, list(BUILTIN_CONDITIONS)))
        checks.append(("always_armed", rules.always_armed, list(BUILTIN_CONDITIONS)))
    for key, names, known in checks:
        for name in sorted((names or frozenset()).difference(known)):
            suggestion = find_closest_match(name, known)
            hint = f"; did you mean {suggestion}?" if suggestion else ""
            raise UsageError(f"{key}: no stream has {redact_key(name)!r}{hint}")


def iter_rule_warnings(rules: SinkRules, streams: Mapping[str, Settings]) -> Iterator[str]:
    """Describe the `conditions` and `zones` rules that a sink's `streams` can never satisfy."""
    if rules.conditions:
        reported = {
            name: [condition for condition in rules.conditions if _can_report(settings, condition)]
            for name, settings in streams.items()
        }
        yield from iter_mismatches("conditions", rules.conditions, reported)
    if rules.zones and streams:
        zones = {
            name: settings.zones for name, settings in streams.items() if _can_report(settings, "activity")
        }
        if not zones:
            yield "zones: none of its streams reports activity"
        elif rules.conditions and rules.conditions <= set(BUILTIN_CONDITIONS) - {"activity"}:
            yield "zones: the rule has no effect, because conditions omits activity"
        else:
            yield from iter_mismatches("zones", rules.zones, zones)


def iter_mismatches(
    key: str, names: frozenset[str], reported: Mapping[str, Collection[str]]
) -> Iterator[str]:
    """Compare the `names` of the rule `key` with those that each stream can report."""
    if streams := [stream for stream, known in reported.items() if names.isdisjoint(known)]:
        subject = f"stream{'s' * (len(streams) > 1)} {', '.join(streams)}"
        yield f"{key}: the {subject} can never report {_format_names(names)}"
    if len(streams) < len(reported) and (unmatched := names.difference(*reported.values())):
        yield f"{key}: none of its streams can report {_format_names(unmatched)}"


def _format_names(names: frozenset[str]) -> str:
    return " or ".join(repr(redact_key(name)) for name in sorted(names))


def _can_report(settings: Settings, condition: str) -> bool:
    profile = get_profile(settings.profile)
    if settings.detectors:  # a plugin detector can report any condition
        return True
    if condition == "silence":
        return profile.detects_silence
    if condition in _DETECTOR_BY_CONDITION:
        return _DETECTOR_BY_CONDITION[condition] in profile.detectors
    return condition in BUILTIN_CONDITIONS


def _pop_schedule(options: dict[str, Any]) -> Schedule | None:
    ranges, timezone_name = pop_names(options, "schedule"), options.pop("timezone", None)
    if ranges is None and timezone_name is None:
        return None
    if ranges is None:
        raise UsageError("timezone needs a schedule")
    if timezone_name is None:
        raise UsageError('schedule needs a timezone, such as timezone = "Europe/Berlin"')
    with prefix_errors("timezone"):
        timezone = parse_timezone(timezone_name)
    with prefix_errors("schedule"):
        return parse_schedule(sorted(ranges), timezone)


def _pop_always_armed(options: dict[str, Any]) -> frozenset[str] | None:
    if options.get("always_armed") in (True, False, []):
        return None if options.pop("always_armed") else frozenset()
    return pop_names(options, "always_armed") or _FAULT_CONDITIONS
