#!/usr/bin/env bash
# Analyse whatever FFmpeg can open, without re-encoding its video. Further arguments go to `streamseg run`:
#   ./ffmpeg_pipe.sh srt://encoder:9000 --json
set -euo pipefail

source=${1:?give a file or a URL}
case $source in
srt://* | rist://* | udp://* | tcp://* | *.ts)
    # A transport stream is copied byte for byte. Remuxing would shift its timestamps, but not its cues' times.
    options=(-f data -i "$source" -map 0 -c copy -f data)
    ;;
*)
    # MPEG-TS cannot hold every audio codec.
    options=(-i "$source" -map 0:v:0 -map '0:a?' -c:v copy -c:a aac -f mpegts)
    ;;
esac
ffmpeg -nostdin -loglevel error "${options[@]}" - | streamseg run - "${@:2}"
