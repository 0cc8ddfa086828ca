# shellcheck shell=bash
# Sourced by the scripts that check what gpulogd makes of generated history.

# shellcheck source=tests/system/lib/simulated.sh
source "$(dirname "${BASH_SOURCE[0]}")/simulated.sh"

# Sets $GPULOGD, unless it is given, and $HISTORY, the generator.
build_with_history() {
    local build=(cargo build --quiet --locked --manifest-path "$root/Cargo.toml")
    [ -n "${GPULOGD:-}" ] || "${build[@]}"
    "${build[@]}" --example history
    GPULOGD=$(realpath "${GPULOGD:-$target/debug/gpulogd}")
    export GPULOGD HISTORY=$target/debug/examples/history
}
