#!/usr/bin/env bash
# Analyse whatever FFmpeg can open, without re-encoding it. Further arguments are passed to `streamseg run`:
#   ./ffmpeg_pipe.sh srt://encoder:9000 --json
set -euo pipefail

ffmpeg -nostdin -loglevel error -i "${1:?give a file or a URL}" -map 0:v:0 -c copy -f mpegts - |
    streamseg run - "${@:2}"
