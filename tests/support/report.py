"""Renders a report from a list of events."""

from streamseg.web.report import render_report


def render_report_text(events, thumbnails):
    def iter_events(stream):
        return (event for event in events if event.stream == stream)

    return "".join(render_report(list({event.stream for event in events}), iter_events, thumbnails))
