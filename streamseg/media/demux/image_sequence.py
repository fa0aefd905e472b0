"""Numbered image files, named by a printf pattern such as `%04d.jpg`."""

import re
from pathlib import Path

from streamseg.errors import SourceError
from streamseg.media.demux.inputs import DemuxerInput

_NUMBER_PATTERN = re.compile(r"%(0\d{1,2})?d")


def create_sequence_input(path: Path) -> DemuxerInput | None:
    """Return None if `path` exists or is not a pattern."""
    placeholder = _NUMBER_PATTERN.search(path.name)
    if not placeholder or path.exists():
        return None
    prefix, suffix = path.name[: placeholder.start()], path.name[placeholder.end() :]
    name_pattern = re.compile(f"{re.escape(prefix)}([0-9]+){re.escape(suffix)}")
    matches = (name_pattern.fullmatch(file.name) for file in path.parent.iterdir())
    numbers = sorted(
        int(match[1]) for match in matches if match and match[1] == placeholder[0] % int(match[1])
    )
    if not numbers:
        raise SourceError("no file matches the image sequence pattern")
    for expected, number in enumerate(numbers, numbers[0]):
        if number != expected:  # FFmpeg would stop there
            raise SourceError(f"the image sequence lacks number {expected}")
    head, tail = (text.replace("%", "%%") for text in (f"{path.parent}/{prefix}", suffix))
    options = {"pattern_type": "sequence", "start_number": str(numbers[0])}
    return DemuxerInput(f"file:{head}{placeholder[0]}{tail}", options, "image2")
