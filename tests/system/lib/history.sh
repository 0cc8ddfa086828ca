# shellcheck shell=bash
# Sourced by the scripts that check what gpulogd makes of generated history.

# shellcheck source=tests/system/lib/simulated.sh
source "$(dirname "${BASH_SOURCE[0]}")/simulated.sh"

# Sets $GPULOGD, unless it is given, and $HISTORY, the generator.
build_with_history() {
    # The same features as `cargo test --workspace` has, so that nothing is built twice.
    local build=(cargo build --quiet --locked --manifest-path "$root/Cargo.toml" --workspace)
    [ -n "${GPULOGD:-}" ] || build+=(--bins)
    "${build[@]}" --example history
    GPULOGD=$(realpath "${GPULOGD:-$target/debug/gpulogd}")
    export GPULOGD HISTORY=$target/debug/examples/history
}
