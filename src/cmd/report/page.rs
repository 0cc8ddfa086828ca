//! `gpulogd report --format html`.

use std::io::Write;
use std::path::Path;
use std::process::ExitCode;
use std::sync::{Mutex, PoisonError};

use anyhow::{Context, Result};

use super::totals::Question;
use super::{figures, overview, remarks};
use crate::cli::report::ReportArgs;
use crate::cmd::{logs, warn};
use history::output::{Output, cannot_write};
use history::page::{MOST_GPUS_UNFOLDED, Page};
use history::plot::drawing::{Detail, Span};
use history::plot::{History, OtherProcesses};
use history::report::figure::Figure;
use history::report::prices::Prices;
use history::report::totals::By;
use history::source::Logs;
use model::UsageError;
use model::rows::Table;

const MOST_BYTES: usize = 3_000_000;
const MOST_BYTES_FOR_A_FLEET: usize = 10_000_000;

/// A point for each pixel or so of a wide screen.
const FINEST: Detail = Detail { points: 1000, holdings: 600, cells: 240 };
const COARSEST: Detail = Detail { points: 30, holdings: 15, cells: 120 };
/// A fleet's page starts with no more than this many points across all GPUs.
const POINTS_IN_ALL: usize = 120_000;

const BY_HOUR: [By; 2] = [By::Day, By::Hour];
const FIGURES_OF_GPUS: [Figure; 4] = [Figure::Held, Figure::Idle, Figure::Unused, Figure::PeakGpus];

pub fn run(args: &ReportArgs, prices: &Prices) -> Result<ExitCode> {
    let mut logs = logs::find(&args.logs)?;
    let inputs = logs::inputs(&logs, &args.logs);
    let path = args.output.as_deref().unwrap_or(Path::new("-"));
    let mut out = Output::create(path, &inputs)?;
    if out.is_terminal() {
        return Err(UsageError("a page is for a browser: add -o report.html".to_owned()).into());
    }
    let page = page(args, prices, &mut logs)?;
    let status = logs::finish(&logs, &args.logs)?;
    out.write_all(page.as_bytes()).and_then(|()| out.commit()).context(cannot_write(path))?;
    Ok(status)
}

fn page(args: &ReportArgs, prices: &Prices, logs: &mut Logs) -> Result<String> {
    let mut questions = questions(prices, logs);
    let (overview, reader) = overview::read(logs, prices, &questions)?;
    if overview.gpus.lines.len() > MOST_GPUS_UNFOLDED && !overview.gpus.of_processes {
        questions.push(Question { by: BY_HOUR.to_vec(), figures: FIGURES_OF_GPUS.to_vec() });
    }
    let (zone, filter) = (logs.zone(), logs.filter());
    let span = &overview.owners.span;
    let focus = match (span.from, span.to) {
        (Some(from), Some(to)) if filter.picks_processes() => {
            Some(Span { from: from.timestamp_millis(), to: to.timestamp_millis() })
        }
        _ => None,
    };
    let history = Mutex::new(History::new(args.show_commands, focus));
    let start =
        || (questions.iter().map(|it| reader.start(logs, it)).collect::<Vec<_>>(), &history);
    let (summaries, _) = logs::fold(logs, start)?;
    let mut totals = reader.complete(logs, &questions, summaries)?;
    let (mut users, jobs, models) = (totals.remove(0), totals.remove(0), totals.remove(0));
    remarks::add(&mut users, args, &reader, logs)?;
    if focus.is_some() {
        let everyone = logs.subset(logs.files_to_read(), filter.of_everyone(filter.range));
        logs::fold(&everyone, || OtherProcesses { history: &history, chosen: &filter.processes })?;
    }
    let history = history.into_inner().unwrap_or_else(PoisonError::into_inner);

    users.warnings.iter().for_each(warn);
    let warnings = remarks::for_others(&users, logs);
    let page = Page {
        overview: &overview,
        users: &users,
        jobs: &jobs,
        models: &models,
        accounts: totals.iter().find(|totals| totals.by == [By::Account]),
        hourly: totals.iter().find(|totals| totals.by == BY_HOUR),
        timeline: None,
        has_every_chart: true,
        hosts_charted: usize::MAX,
        events: history.events(),
        has_events: logs::has_table(logs, Table::Events),
        may_have_had_processes: history.may_have_had_processes(),
        warnings: &warnings,
        filter,
        prices: prices.clone(),
        zone,
        show_commands: args.show_commands,
    };
    Ok(fitted(page, &history))
}

/// By user, job and model and then, if anything names them, by account.
fn questions(prices: &Prices, logs: &Logs) -> Vec<Question> {
    let ask = |by: &[By]| Question {
        by: by.to_vec(),
        figures: figures::for_people(by, &[Figure::Reserved, Figure::Unused], prices, logs),
    };
    let mut models = ask(&[By::Model]);
    if !logs.filter().picks_processes() {
        models.figures.extend(FIGURES_OF_GPUS);
    }
    let mut questions = vec![ask(&[By::User]), ask(&[By::Job, By::User]), models];
    let has_map = !logs.filter().processes.account_lookup.by_user.is_empty();
    if has_map || logs::has_table(logs, Table::Reservations) {
        questions.push(ask(&[By::Account]));
    }
    questions
}

/// Gives up detail, then some kinds of chart, and then hosts' charts, until the page is small enough to mail.
fn fitted(mut page: Page, history: &History) -> String {
    let gpus = page.overview.gpus.lines.len().max(1);
    let most_bytes = if gpus > MOST_GPUS_UNFOLDED { MOST_BYTES_FOR_A_FLEET } else { MOST_BYTES };
    let mut points = (POINTS_IN_ALL / gpus).clamp(COARSEST.points, FINEST.points);
    loop {
        let holdings = (FINEST.holdings * points / FINEST.points).max(COARSEST.holdings);
        let cells = if points > COARSEST.points { FINEST.cells } else { COARSEST.cells };
        if !page.users.lines.is_empty() {
            page.timeline = history.view(Detail { points, holdings, cells });
        }
        if let (Some(timeline), false) = (&mut page.timeline, page.has_every_chart) {
            timeline.keep_main_charts();
        }
        let text = history::page::render(&page);
        let hosts = page.timeline.as_ref().map_or(0, |all| all.hosts.len().min(page.hosts_charted));
        if text.len() < most_bytes || hosts == 0 {
            return text;
        }
        if points > COARSEST.points {
            points = (points / 2).max(COARSEST.points);
        } else if page.has_every_chart {
            page.has_every_chart = false;
        } else {
            page.hosts_charted = hosts * most_bytes / text.len() * 9 / 10;
        }
    }
}
