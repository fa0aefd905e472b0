"""A CMX 3600 edit decision list: consecutive clips, joined by cuts."""

import logging
from collections import Counter
from collections.abc import Iterator
from fractions import Fraction
from urllib.parse import unquote

from streamseg.core.timecode import TimecodeFormat
from streamseg.outputs.exports.conditions import Condition
from streamseg.outputs.exports.shots import get_condition_label, to_single_line
from streamseg.outputs.exports.timeline import Clip, Media, Timeline

log = logging.getLogger(__name__)

_MAX_EVENT_COUNT = 999
_MAX_TITLE_LENGTH = 70
_EDITOR_FRAME_RATES = (24, 25, 30, 48, 50, 60)
_CHANNEL_CODES = ("V", "B", "AA/V")  # by the number of audio channels


def render_edl(timeline: Timeline) -> Iterator[str]:
    """An EDL has one frame rate: that of most clips."""
    clip_counts = Counter(clip.media for clip in timeline.iter_clips())
    record = _select_record_format(clip_counts)
    rate, is_drop_frame = float(record.rate), record.is_drop_frame
    yield f"TITLE: {to_single_line(timeline.title)[:_MAX_TITLE_LENGTH]}\r\n"
    yield _format_counting_mode(is_drop_frame)
    event_count, recorded_frame_count, has_wrapped = 0, 0, False
    conditions: list[Condition] = []
    for clip in timeline.iter_clips():
        conditions += clip.conditions
        media, source = clip.media, _convert_format(clip.media.timecodes, record)
        start, end = round(clip.start_time * rate), round(clip.end_time * rate)
        if end == start:  # at a variable rate, a shot can be shorter than one timecode frame
            continue
        timecodes = [source.format(frame / rate) for frame in (start, end)]
        timecodes += [
            record.format(frame / rate)
            for frame in (recorded_frame_count, recorded_frame_count + end - start)
        ]
        event_count, recorded_frame_count = event_count + 1, recorded_frame_count + end - start
        has_wrapped |= timecodes[1] < timecodes[0] or timecodes[3] < timecodes[2]
        yield "\r\n"
        if source.is_drop_frame != is_drop_frame:
            yield _format_counting_mode(is_drop_frame := source.is_drop_frame)
        channels = _CHANNEL_CODES[max(0, min(media.audio_channels, 2))]
        yield f"{event_count:03}  {media.reel:8} {channels:5} C        {' '.join(timecodes)}\r\n"
        yield f"* FROM CLIP NAME: {media.name}\r\n"
        if len(clip_counts) > 1:
            yield from _format_source_comments(clip, record)
        yield f"* COMMENT: {clip.label}\r\n"
        for condition in conditions:
            frame = recorded_frame_count - end + min(max(start, round(condition.start.time * rate)), end - 1)
            comment = f"{get_condition_label(condition)}, {condition.end.time - condition.start.time:.1f} s"
            yield f"* LOC: {record.format(frame / rate)} RED     {comment}\r\n"
        conditions.clear()
    if event_count > _MAX_EVENT_COUNT:
        log.warning("the EDL has %d events, and strict readers stop at 999; .otio has no limit", event_count)
    if has_wrapped:
        log.warning("the EDL's timecode passes 24 hours and wraps around; .otio has no limit")


def _format_counting_mode(is_drop_frame: bool) -> str:
    return f"FCM: {'' if is_drop_frame else 'NON-'}DROP FRAME\r\n"


def _format_source_comments(clip: Clip, record: TimecodeFormat) -> Iterator[str]:
    yield f"* SOURCE FILE: {to_single_line(unquote(clip.media.url.removeprefix('file://')))}\r\n"
    if (timecodes := clip.media.timecodes).rate != record.rate:
        start, end = map(timecodes.format, (clip.start_time, clip.end_time))
        yield f"* SOURCE TIMECODE: {start} {end} AT {float(timecodes.rate):.5g} FPS\r\n"


def _select_record_format(clip_counts: Counter[Media]) -> TimecodeFormat:
    """A rate that editors lack is replaced by a supported multiple, or else the next higher rate."""
    rate_counts = Counter[Fraction]()
    for media, clip_count in clip_counts.items():
        rate_counts[media.timecodes.rate] += clip_count
    [(common_rate, _)] = rate_counts.most_common(1)
    record = next(media.timecodes for media in clip_counts if media.timecodes.rate == common_rate)
    candidate_rates = [rate for rate in _EDITOR_FRAME_RATES if rate > common_rate * 0.998]
    if candidate_rates and candidate_rates[0] >= common_rate * 1.002:
        rate = next((rate for rate in candidate_rates if rate % common_rate == 0), candidate_rates[0])
        log.warning("the EDL counts at %d fps, as editors have no timecode for %.5g", rate, common_rate)
        record = TimecodeFormat(Fraction(rate), False)
    if len(rate_counts) > 1:
        log.warning(
            "the sources have %d frame rates, and the EDL converts their timecodes to %.5g fps; "
            ".otio keeps each rate",
            len(rate_counts),
            record.rate,
        )
    return record._replace(origin=0)


def _convert_format(source: TimecodeFormat, record: TimecodeFormat) -> TimecodeFormat:
    """Return `source` at the rate of `record`. Its start keeps its hours, minutes and seconds."""
    if source.rate == record.rate:
        return source
    start = source.format(0)
    frame = int(start[9:]) * round(record.rate) // max(1, round(source.rate))
    return TimecodeFormat.from_rate(
        record.rate, f"{start[:8]}{';' if record.is_drop_frame else ':'}{frame:02}"
    )
