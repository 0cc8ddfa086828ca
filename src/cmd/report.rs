use crate::cli::report::ReportArgs;

pub fn run(_: &ReportArgs) -> anyhow::Result<std::process::ExitCode> {
    anyhow::bail!("report is not built yet")
}
