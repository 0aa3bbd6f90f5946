# For recording the demo's data on the twin only: a fifth of the servo commands halves the time.
extends: xarm7
name: xarm7
playback: {command_rate_hz: 20}
