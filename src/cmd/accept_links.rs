//! `gpulogd accept-links`: takes the PCIe links that are listed as degraded for their GPUs' best.

use std::io::{self, Write};
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};

use super::log_dir::{self, Sought};
use super::status::choose_host;
use crate::cli::health::AcceptLinksArgs;
use crate::store::lock::{self, Lock};
use model::attention::Concerns;
use model::event::problem::Problem;
use model::health::KnownLink;
use model::text::escape_controls;

pub fn run(args: AcceptLinksArgs) -> Result<ExitCode> {
    let sought = Sought::new(&args.which)?;
    let dir = sought.own_part_of(&log_dir::find(sought.named_dir.as_deref())?);
    let (host, shown) = (choose_host(&dir, &sought)?, dir.display());
    let found = lock::inspect(&dir, &host)
        .with_context(|| format!("cannot read the state of host {host} in {shown}"))?;
    ensure!(
        found.is_running != Some(true),
        "the recorder in {shown} is running: stop it, run this again, and then start it"
    );
    ensure!(
        rustix::fs::access(lock::path(&dir, &host), rustix::fs::Access::WRITE_OK).is_ok(),
        "cannot change the state in {shown}: run this as the recorder's user, or as root"
    );
    let mut lock = Lock::acquire(&dir, &host)?;
    let mut state = lock.previous_state().unwrap_or_default();
    let mut lines = Vec::new();
    for Concerns { gpu_index, gpu_uuid, problems, .. } in &mut state.concerns {
        if !args.gpus.matches(*gpu_index, gpu_uuid) {
            continue;
        }
        problems.retain(|open| {
            let Problem::PcieSlow { best, .. } = open.problem else { return true };
            state.pcie_links.retain(|known| known.gpu_uuid != *gpu_uuid);
            let known = KnownLink { gpu_uuid: gpu_uuid.clone(), best, is_limit_logged: true };
            state.pcie_links.push(known);
            lines.push(format!("Accepted {best} for {}\n", escape_controls(gpu_uuid)));
            false
        });
    }
    let among = if args.gpus.is_all() { "" } else { " among --gpus" };
    ensure!(!lines.is_empty(), "no PCIe link{among} is listed as degraded in {shown}");
    lock.publish(&state)
        .and_then(|()| lock.sync())
        .with_context(|| format!("cannot save the state in {shown}"))?;
    io::stdout().write_all(lines.concat().as_bytes())?;
    Ok(ExitCode::SUCCESS)
}
