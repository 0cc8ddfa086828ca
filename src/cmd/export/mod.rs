//! `gpulogd export`: read, resample, sort, write.

mod gather;
mod order;
mod partitions;
mod plan;
mod remarks;
mod write;

use std::env;
use std::fs;
use std::io::{BufWriter, IntoInnerError, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::{Mutex, PoisonError};

use anyhow::{Context, Result, bail};
use flate2::Compression;
use flate2::write::GzEncoder;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use self::gather::Gathered;
use self::plan::{ExportPlan, Shape};
use self::write::RowSource;
use super::{logs, say, warn};
use crate::cli::export::ExportArgs;
use history::export::xlsx::Workbook;
use history::output::{Output, cannot_write};
use history::report::Summary;
use history::report::totals::{By, Totals};
use history::source::Logs;
use model::UsageError;
use model::rows::Table;
use model::zone::Zone;

/// Fewer rows than this are written before a bar could be read.
const ROWS_WORTH_A_BAR: u64 = 50_000;
/// Their totals have to fit, beside the sorter, in the memory that an export is promised to take.
const MOST_USERS_IN_A_WORKBOOK: usize = 250_000;

pub fn run(mut args: ExportArgs) -> Result<ExitCode> {
    let plan = ExportPlan::new(&args)?;
    if args.partitioned && plan::widen_to_whole_days(&mut args.logs) {
        say("each partition is a whole UTC day, so the range was widened to whole days");
    }
    let mut logs = logs::find_apart_from(&args.logs, &args.output)?;
    let inputs = logs::inputs(&logs, &args.logs);
    // Opened first, so that a long read is not wasted on a bad name.
    let output = if args.partitioned { None } else { Some(Output::create(&args.output, &inputs)?) };
    let on_terminal = output.as_ref().is_some_and(Output::is_terminal);
    if on_terminal && (plan.gzip || !plan.shape.is_text()) {
        bail!(UsageError("that format is binary: give -o a file, or use a pipe".to_owned()));
    }
    let scratch = scratch(output.as_ref().map_or_else(|| root_of(&args.output), Output::directory));

    remarks::on_the_flags(&plan, &args, &logs);
    let has_told_the_size = remarks::on_a_large_workbook(&plan, rows_to_expect(&plan, &logs));
    let only_held = args.logs.held && !plan.shape.is_joined();
    if only_held || plan.tables.contains(&Table::Events) {
        logs::follow_processes(&mut logs, only_held)?;
    }
    let gathered = Gathered::new(&plan, &scratch);
    let totals = read(&plan, &logs, &gathered)?;
    // Before anything is written, so that --strict leaves no output.
    let status = logs::finish(&logs, &args.logs)?;
    let (rows, counts) = gathered.resampled()?.finish()?;
    remarks::on_the_rows(&plan, &args, counts, &logs)?;

    let total = Table::ALL.iter().map(|&table| counts.of(table)).sum();
    if !has_told_the_size {
        remarks::on_a_large_workbook(&plan, total);
    }
    let mut source = RowSource { rows, counts, progress: progress(total, on_terminal) };
    let Some(mut output) = output else {
        let is_narrowed = is_narrowed(&logs);
        let mut tables = plan.tables.iter();
        tables
            .try_for_each(|&table| source.partitions(table, &args.output, &inputs, is_narrowed))?;
        return Ok(status);
    };
    let written = write_file(&plan, &mut source, &totals, logs.zone(), &scratch, &mut output);
    written.and_then(|()| Ok(output.commit()?)).with_context(|| cannot_write(&args.output))?;
    Ok(status)
}

/// Whether a filter leaves out some of a host's rows.
fn is_narrowed(logs: &Logs) -> bool {
    logs.filter().picks_processes() || !logs.filter().gpus.is_empty()
}

/// 0 where the files' sizes do not tell.
fn rows_to_expect(plan: &ExportPlan, logs: &Logs) -> u64 {
    if plan.steps.is_some() || is_narrowed(logs) || !logs.are_mostly_wanted() {
        return 0;
    }
    logs.estimated_rows(gather::wanted(plan))
}

/// Returns the totals for a workbook's summary sheet.
fn read(plan: &ExportPlan, logs: &Logs, gathered: &Gathered) -> Result<Vec<Totals>> {
    if plan.shape != Shape::Xlsx {
        return logs::fold(logs, || gathered.feeder())?.finish().map(|()| Vec::new());
    }
    let summary = |by| Summary::new(&[by], logs.zone(), logs.filter());
    let users = Mutex::new(summary(By::User).with_most_lines(MOST_USERS_IN_A_WORKBOOK));
    let (feeder, (gpus, _)) = logs::fold(logs, || (gathered.feeder(), (summary(By::Gpu), &users)))?;
    feeder.finish()?;
    let mut totals = vec![gpus.finish()?];
    match users.into_inner().unwrap_or_else(PoisonError::into_inner).finish() {
        Ok(users) => totals.push(users),
        Err(_) => warn(format_args!(
            "the summary sheet has no totals by user, since there are more than \
             {MOST_USERS_IN_A_WORKBOOK} users: gpulogd report --by user gives them"
        )),
    }
    Ok(totals)
}

fn write_file(
    plan: &ExportPlan,
    source: &mut RowSource,
    totals: &[Totals],
    zone: Zone,
    scratch: &Path,
    out: &mut Output,
) -> Result<()> {
    let mut text = |out: &mut dyn Write| match plan.shape {
        Shape::NvmlPy => source.nvml_py(zone, out),
        _ => source.csv(plan.tables[0], out),
    };
    match plan.shape {
        Shape::Csv | Shape::NvmlPy if plan.gzip => {
            let mut packer = BufWriter::new(GzEncoder::new(out, Compression::default()));
            text(&mut packer)?;
            packer.into_inner().map_err(IntoInnerError::into_error)?.finish()?;
            Ok(())
        }
        Shape::Csv | Shape::NvmlPy => text(out),
        Shape::Parquet | Shape::Partitions => source.parquet(plan.tables[0], out),
        Shape::Npy => source.npy(out),
        Shape::Xlsx => {
            let mut workbook = Workbook::new(scratch, zone)?;
            plan.tables.iter().try_for_each(|&table| source.sheets(table, &mut workbook))?;
            source.progress.suspend(|| workbook.overflows().for_each(say));
            source.progress.set_message(", packing the workbook");
            workbook.finish(totals, out)
        }
    }
}

/// Beside the output, which is on a disk with room for it, while `/tmp` is often memory.
fn scratch(beside: Option<&Path>) -> PathBuf {
    let chosen = env::var_os("TMPDIR").filter(|dir| !dir.is_empty()).map(PathBuf::from);
    let fallbacks = [beside, Some(Path::new("/var/tmp"))].into_iter().flatten().map(PathBuf::from);
    let mut places = chosen.into_iter().chain(fallbacks);
    places.find(|place| tempfile::tempfile_in(place).is_ok()).unwrap_or_else(env::temp_dir)
}

/// The nearest directory that exists, for a tree that may not yet.
fn root_of(tree: &Path) -> Option<&Path> {
    let or_here = |path| if path == Path::new("") { Path::new(".") } else { path };
    tree.ancestors().map(or_here).find(|path| fs::metadata(path).is_ok_and(|found| found.is_dir()))
}

/// indicatif draws only if stderr is a terminal.
fn progress(rows: u64, output_is_terminal: bool) -> ProgressBar {
    if output_is_terminal || rows < ROWS_WORTH_A_BAR {
        return ProgressBar::hidden();
    }
    let style = ProgressStyle::with_template("{wide_bar} {human_pos}/{human_len} rows{msg}");
    let bar = ProgressBar::new(rows).with_finish(ProgressFinish::AndClear);
    bar.set_style(style.unwrap_or_else(|_| ProgressStyle::default_bar()));
    bar
}
