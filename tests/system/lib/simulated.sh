# shellcheck shell=bash
# Sourced by the scripts that drive the simulator from Python.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/../../.." && pwd)
target=${CARGO_TARGET_DIR:-$root/target}
export PYTHONPATH=$root/tests/system/lib

# build_simulated debug|release: sets $GPULOGD and $NVML_SIM_LIBRARY, unless they are given.
build_simulated() {
    local build=(cargo build --quiet --locked --manifest-path "$root/Cargo.toml" --profile "${1/debug/dev}")
    if [ -z "${GPULOGD:-}" ]; then
        "${build[@]}" --workspace
    elif [ -z "${NVML_SIM_LIBRARY:-}" ]; then
        "${build[@]}" --package nvml-sim
    fi
    GPULOGD=$(realpath "${GPULOGD:-$target/$1/gpulogd}")
    NVML_SIM_LIBRARY=$(realpath "${NVML_SIM_LIBRARY:-$target/$1/libnvml_sim.so}")
    export GPULOGD NVML_SIM_LIBRARY
}

# use_venv NAME PACKAGE...: puts a Python that has these packages first on $PATH.
use_venv() {
    local venv=$target/venv/$1
    shift
    if ! python3 -c 'import ensurepip' 2>/dev/null; then
        apt-get -qq update
        apt-get -qq -o DPkg::Lock::Timeout=600 install --yes python3-venv
    fi
    [ -x "$venv/bin/pip" ] || python3 -m venv "$venv"
    [ $# -eq 0 ] || "$venv/bin/pip" install --quiet --disable-pip-version-check "$@"
    PATH=$venv/bin:$PATH
}
