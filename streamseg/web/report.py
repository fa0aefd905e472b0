"""The report: a self-contained HTML file with the live page's modules, the events and the thumbnails."""

import hashlib
from collections.abc import Callable, Iterator, Mapping, Sequence

import msgspec

from streamseg.core.events import Event
from streamseg.web.assets import build_embedded_import_map, compute_csp_hash, read_static_file

_MODULE_NAMES = (
    "condition_list.js",
    "dom.js",
    "filmstrip.js",
    "format.js",
    "history.js",
    "inspector.js",
    "renderer.js",
    "report.js",
    "timeline.js",
)
_DELIVERY_FIELDS = {"v", "epoch", "seq", "seen_frame"}


def render_report(
    streams: Sequence[str],
    iter_events: Callable[[str], Iterator[Event]],
    thumbnails: Mapping[tuple[str, int], bytes],
) -> Iterator[str]:
    """Yield deterministic chunks. `thumbnails` are JPEGs keyed by (stream, shot); any may be missing."""
    import_map, style = build_embedded_import_map(_MODULE_NAMES), read_static_file("style.css")
    # Imported modules inherit the nonce, so the policy need not allow data: scripts in general. The nonce
    # is a hash of the data: it is reproducible, and no text in the data can contain it.
    digest = hashlib.sha256()
    for chunk in _serialize_streams(streams, iter_events, thumbnails):
        digest.update(chunk.encode())
    nonce = digest.hexdigest()
    policy = (
        "default-src 'none'; base-uri 'none'; img-src data:; "
        f"script-src 'nonce-{nonce}'; style-src {compute_csp_hash(style)}"
    )
    yield f"""<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="{policy}">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>streamseg report</title>
<style>{style}</style>
<header><strong>streamseg</strong> report</header>
<main><noscript>This report needs JavaScript.</noscript></main>
<script type="application/json" id="data">"""
    yield from _serialize_streams(streams, iter_events, thumbnails)
    yield f"""</script>
<script type="importmap" nonce="{nonce}">{import_map}</script>
<script type="module" nonce="{nonce}">import "streamseg/report.js";</script>
</html>
"""


def _serialize_streams(
    streams: Sequence[str],
    iter_events: Callable[[str], Iterator[Event]],
    thumbnails: Mapping[tuple[str, int], bytes],
) -> Iterator[str]:
    yield "["
    for stream_index, name in enumerate(sorted(streams)):
        yield f'{"," if stream_index else ""}{{"name":{_encode_json(name)},"events":['
        for index, event in enumerate(map(msgspec.to_builtins, iter_events(name))):
            fields = {key: value for key, value in event.items() if key not in _DELIVERY_FIELDS}
            yield ("," if index else "") + _encode_json(fields)
        images = {shot: thumbnails[stream, shot] for stream, shot in sorted(thumbnails) if stream == name}
        yield f'],"thumbnails":{_encode_json(images)}}}'
    yield "]"


def _encode_json(value: object) -> str:
    # With "<" escaped, no string can close the script element or open a comment in it.
    return msgspec.json.encode(value).decode().replace("<", "\\u003c")
