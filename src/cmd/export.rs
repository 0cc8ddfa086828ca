use crate::cli::export::ExportArgs;

pub fn run(_: &ExportArgs) -> anyhow::Result<std::process::ExitCode> {
    anyhow::bail!("export is not built yet")
}
