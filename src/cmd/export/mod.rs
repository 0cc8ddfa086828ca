//! `gpulogd export`: gather the rows, and write them in order.

mod partitions;
mod plan;
mod remarks;
mod write;

use std::fs;
use std::path::Path;
use std::process::ExitCode;
use std::thread;

use anyhow::{Context, Result, bail};
use history::export::Snapshot;
use history::export::chunks::{Chunks, Gathering, LONGEST_CHUNK};
use history::export::merge::Batch;
use history::output::{Output, cannot_write};
use history::report::figure::Figure;
use history::report::prices::Prices;
use history::report::totals::{By, Question, Totals};
use history::report::{Report, TooManyLines, is_of_processes};
use history::source::{ColumnSet, Logs};
use history::spool::scratch;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use model::UsageError;
use model::block::View;
use model::rows::Table;

use self::partitions::Tree;
use self::plan::{ExportPlan, Shape};
use self::write::FileWriter;
use super::{logs, say, warn};
use crate::cli::export::ExportArgs;

/// Fewer rows than this are written before a bar could be read.
const ROWS_WORTH_A_BAR: u64 = 50_000;
/// Their totals have to fit, beside the rows, in the memory that an export is promised to take.
const MOST_USERS_IN_A_WORKBOOK: usize = 250_000;

pub fn run(mut args: ExportArgs) -> Result<ExitCode> {
    let plan = ExportPlan::new(&args)?;
    if args.partitioned && plan::widen_to_whole_days(&mut args.logs) {
        say("each partition is a whole UTC day, so the range was widened to whole days");
    }
    let (paths, mut options) = logs::paths_and_options(&args.logs)?;
    options.output = Some(args.output.clone());
    options.filter.only_held = args.logs.held && !plan.shape.is_joined();
    let logs = logs::find_with(&paths, options, &args.logs)?;
    let inputs = logs::inputs(&logs, &args.logs);
    // Opened first, so that a long read is not wasted on a bad name.
    let output = if args.partitioned { None } else { Some(Output::create(&args.output, &inputs)?) };
    let on_terminal = output.as_ref().is_some_and(Output::is_terminal);
    if on_terminal && (plan.gzip || !plan.shape.is_text()) {
        bail!(UsageError("that format is binary: give -o a file, or use a pipe".to_owned()));
    }
    let scratch = scratch(output.as_ref().map_or_else(|| root_of(&args.output), Output::directory));

    remarks::on_the_flags(&plan, &args, &logs);
    let keeps = &|row: View<'_>| !plan.shape.is_joined() || Snapshot::takes(row);
    let mut gathering =
        Gathering { steps: plan.steps, keeps, ..Gathering::new(&plan.tables, &logs, &scratch) };
    if args.partitioned {
        // Each file has only one host.
        gathering.chunk_rows = LONGEST_CHUNK;
    }
    if args.logs.strict {
        gathering.checked = ColumnSet::of(&[Table::Processes, Table::Reservations]).showing_gaps();
    }
    let has_told_the_size = remarks::on_a_large_workbook(&plan, rows_to_expect(&gathering, &logs));
    let (chunks, totals) = read(&plan, &logs, &gathering)?;
    // Before anything is written, so that --strict leaves no output.
    let status = logs::finish(&logs, &args.logs)?;
    remarks::on_the_rows(&plan, &args, &chunks, &logs)?;

    let total = Table::ALL.iter().map(|&table| chunks.count(table)).sum();
    if !has_told_the_size {
        remarks::on_a_large_workbook(&plan, total);
    }
    let progress = &progress(total, on_terminal);
    let Some(mut output) = output else {
        let tree = Tree { root: &args.output, inputs: &inputs, scratch: &scratch, progress };
        tree.write(&chunks)?;
        return Ok(status);
    };
    let written = thread::scope(|threads| {
        let writer =
            FileWriter { threads, plan: &plan, chunks: &chunks, zone: logs.zone(), progress };
        writer.write(&totals, &scratch, &mut output)
    });
    written.and_then(|()| Ok(output.commit()?)).with_context(|| cannot_write(&args.output))?;
    Ok(status)
}

/// 0 where the files' sizes do not tell.
fn rows_to_expect(gathering: &Gathering<'_>, logs: &Logs) -> u64 {
    let is_narrowed = logs.filter().picks_processes() || logs.filter().picks_gpus();
    if gathering.steps.is_some() || is_narrowed || !logs.are_mostly_wanted() {
        return 0;
    }
    logs.estimated_rows(gathering.columns())
}

/// Also returns the totals for a workbook's summary sheet.
fn read<'a>(
    plan: &ExportPlan,
    logs: &Logs,
    gathering: &'a Gathering<'a>,
) -> Result<(Chunks<'a>, Vec<Totals>)> {
    if plan.shape != Shape::Xlsx {
        return Ok((logs::fold(logs, || Chunks::new(gathering))?, Vec::new()));
    }
    let prices = Prices::default();
    let questions = [By::Gpu, By::User]
        .map(|by| Question { by: vec![by], figures: Figure::basic(is_of_processes(&[by], logs)) });
    let read = |questions| {
        let report =
            || Report::new(questions, &prices, logs).with_most_lines(MOST_USERS_IN_A_WORKBOOK);
        let (chunks, report) = logs::fold(logs, || (Chunks::new(gathering), report()))?;
        Ok((chunks, report.finish()?))
    };
    read(&questions).or_else(|error: anyhow::Error| {
        error.downcast::<TooManyLines>()?;
        warn(format_args!(
            "the summary sheet has no totals by user, since there are more than \
             {MOST_USERS_IN_A_WORKBOOK} users: gpulogd report --by user gives them"
        ));
        read(&questions[..1])
    })
}

/// The nearest directory that exists, for a tree that may not yet.
fn root_of(tree: &Path) -> Option<&Path> {
    let or_here = |path| if path == Path::new("") { Path::new(".") } else { path };
    tree.ancestors().map(or_here).find(|path| fs::metadata(path).is_ok_and(|found| found.is_dir()))
}

fn counted(
    batches: impl Iterator<Item = Result<Batch>>,
    progress: &ProgressBar,
) -> impl Iterator<Item = Result<Batch>> {
    batches.inspect(|batch| progress.inc(batch.as_ref().map_or(0, Batch::row_count) as u64))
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
