# The demo camera: a test pattern over RTSP, which goes black for the last 10 s of each minute.
rtspAddress: 0.0.0.0:8554
rtspTransports: [tcp]
rtmp: false
hls: false
webrtc: false
srt: false

authInternalUsers:
  - { user: any, ips: [127.0.0.1], permissions: [{ action: publish }] }
  - { user: any, permissions: [{ action: read }] }

paths:
  demo:
    runOnInit: >-
      ffmpeg -nostdin -v error -re -f lavfi -i testsrc2=size=640x360:rate=15
      -vf "drawbox=color=black:thickness=fill:enable='gte(mod(t,60),50)'"
      -c:v libx264 -preset ultrafast -tune zerolatency -g 15
      -f rtsp -rtsp_transport tcp rtsp://127.0.0.1:$RTSP_PORT/$MTX_PATH
    runOnInitRestart: true
