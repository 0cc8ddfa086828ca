//! Where the logs are, for commands that were given none.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use crate::config::DEMO_LOG_DIR;

const USUAL_PLACES: [&str; 2] = ["./gpulogd-logs", "/var/log/gpulogd"];

/// `--log-dir`, else `GPULOGD_LOG_DIR`, else the first of the usual places that exists.
pub fn find(flag: Option<&Path>) -> Result<PathBuf> {
    let variable = || std::env::var_os("GPULOGD_LOG_DIR").filter(|dir| !dir.is_empty());
    let usual = || USUAL_PLACES.iter().map(PathBuf::from).find(|dir| dir.is_dir());
    let found = flag.map(PathBuf::from).or_else(|| variable().map(PathBuf::from)).or_else(usual);
    found.with_context(|| {
        let demo = if Path::new(DEMO_LOG_DIR).is_dir() {
            format!(", as in --log-dir {DEMO_LOG_DIR}")
        } else {
            String::new()
        };
        format!(
            "no logs in {}: name their directory with --log-dir{demo}",
            USUAL_PLACES.join(" or ")
        )
    })
}
