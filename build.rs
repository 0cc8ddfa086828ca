//! Has the linker keep the recorder's code together, as `src/recorder.ld` explains.

use std::env;
use std::path::Path;
use std::process::Command;

const SCRIPT: &str = "src/recorder.ld";

fn main() {
    println!("cargo::rerun-if-changed={SCRIPT}");
    // Cargo keeps the argument below, and when the checkout moves it updates only paths in OUT_DIR.
    let script = Path::new(&variable("OUT_DIR")).join("recorder.ld");
    std::fs::copy(SCRIPT, &script).expect("OUT_DIR is writable");
    let argument = format!("-T{}", script.display());
    if variable("PROFILE") == "release" && links_with(&argument) {
        println!("cargo::rustc-link-arg-bins={argument}");
    }
}

/// Some linkers, such as mold and gold, cannot read the script. The binary works without it.
fn links_with(argument: &str) -> bool {
    let out_dir = variable("OUT_DIR");
    let source = Path::new(&out_dir).join("empty.rs");
    std::fs::write(&source, "fn main() {}").expect("OUT_DIR is writable");
    let mut rustc = Command::new(variable("RUSTC"));
    rustc.arg(source).args(["--out-dir", &out_dir, "--target", &variable("TARGET")]);
    rustc.args(variable("CARGO_ENCODED_RUSTFLAGS").split_terminator('\x1f'));
    rustc.arg(format!("-Clink-arg={argument}"));
    if let Ok(linker) = env::var("RUSTC_LINKER") {
        rustc.arg(format!("-Clinker={linker}"));
    }
    rustc.output().is_ok_and(|output| output.status.success())
}

fn variable(name: &str) -> String {
    env::var(name).unwrap_or_default()
}
