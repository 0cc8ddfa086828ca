use std::process::ExitCode;

fn main() -> ExitCode {
    gpulogd::run()
}
