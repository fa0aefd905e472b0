#!/bin/sh
# numba ignores a cache that it cannot write to, so it gets a copy of the build's kernels.
set -eu
cp --recursive --no-target-directory --no-preserve=mode "$(dirname "$0")/../kernels" "$NUMBA_CACHE_DIR"
exec streamseg "$@"
