use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use super::run;

/// Builds `NAME.c` of this directory.
pub fn compile(name: &str, flags: &[&str]) -> PathBuf {
    let built = Path::new(env!("CARGO_TARGET_TMPDIR")).join(name);
    // Renamed into place, since each test may be a process of its own.
    let draft = built.with_extension(std::process::id().to_string());
    let source = format!("{}/tests/cli/support/{name}.c", env!("CARGO_MANIFEST_DIR"));
    run(Command::new("cc").arg(source).args(flags).arg("-o").arg(&draft)).expect_code(0);
    fs::rename(draft, &built).unwrap();
    built
}
