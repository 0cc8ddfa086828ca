//! `gpulogd report --format html`.

use anyhow::Result;

use super::{figures, overview, remarks};
use crate::cli::report::ReportArgs;
use crate::cmd::{logs, warn};
use history::frames::Extent;
use history::page::{MOST_GPUS_UNFOLDED, Page};
use history::plot::History;
use history::plot::drawing::Detail;
use history::report::figure::Figure;
use history::report::prices::Prices;
use history::report::totals::{By, Question};
use history::source::Logs;
use model::rows::Table;

const MOST_BYTES: usize = 3_000_000;
const MOST_BYTES_FOR_A_FLEET: usize = 10_000_000;

/// A point for each pixel or so of a wide screen.
const FINEST: Detail = Detail { points: 1000, holdings: 600, cells: 240 };
const COARSEST: Detail = Detail { points: 30, holdings: 15, cells: 120 };
/// A fleet's page starts with no more than this many points across all GPUs.
const POINTS_IN_ALL: usize = 120_000;

const BY_HOUR: [By; 2] = [By::Day, By::Hour];
const BY_MODEL_AND_HOUR: [By; 3] = [By::Model, By::Day, By::Hour];
const BY_RUN_AND_MODEL: [By; 2] = [By::Run, By::Model];
const FIGURES_OF_GPUS: [Figure; 4] = [Figure::Held, Figure::Idle, Figure::Unused, Figure::PeakGpus];

pub fn read(args: &ReportArgs, prices: &Prices, logs: &Logs) -> Result<String> {
    let (zone, filter) = (logs.zone(), logs.filter());
    let questions = [&overview::questions(logs, prices)[..], &questions(prices, logs)].concat();
    // The charts' bins have to fit the time in which the chosen processes ran.
    let mut focus = None;
    if filter.picks_processes() {
        let extent = logs::fold(logs, || Extent::of(&[Table::Processes, Table::Reservations]))?;
        focus = Some(extent.span().unwrap_or_default());
    }
    let start =
        || (overview::start(&questions, prices, logs), History::new(args.show_commands, focus));
    let (folds, history) = logs::fold(logs, start)?;
    let (overview, mut totals) = overview::finish(folds)?;
    let (mut users, jobs, models) = (totals.remove(0), totals.remove(0), totals.remove(0));
    remarks::add(&mut users, args, logs)?;
    let is_fleet = overview.gpus.lines.len() > MOST_GPUS_UNFOLDED;

    users.warnings.iter().for_each(warn);
    let warnings = [users.warnings.clone(), logs::remarks::for_others(logs)].concat();
    let by = |keys: &[By]| totals.iter().find(|totals| totals.by == keys);
    let page = Page {
        overview: &overview,
        users: &users,
        jobs: &jobs,
        models: &models,
        accounts: by(&[By::Account]),
        hourly: by(&BY_HOUR).filter(|_| is_fleet),
        models_hourly: by(&BY_MODEL_AND_HOUR),
        runs: by(&BY_RUN_AND_MODEL),
        timeline: None,
        has_every_chart: true,
        hosts_charted: usize::MAX,
        events: &history.events,
        has_events: logs.has_table(Table::Events),
        may_have_had_processes: history.may_have_had_processes,
        warnings: &warnings,
        filter,
        prices,
        zone,
        show_commands: args.show_commands,
    };
    Ok(fitted(page, &history))
}

/// By user, job and model and then by account, if anything names one, by hour, and those of the plan.
fn questions(prices: &Prices, logs: &Logs) -> Vec<Question> {
    let ask = |by: &[By]| Question {
        by: by.to_vec(),
        figures: figures::for_people(by, &[Figure::Reserved, Figure::Unused], prices, logs),
    };
    let mut models = ask(&[By::Model]);
    if !logs.filter().picks_processes() {
        models.figures.extend(FIGURES_OF_GPUS.into_iter().chain([Figure::FullHours]));
    }
    let mut questions = vec![ask(&[By::User]), ask(&[By::Job, By::User]), models];
    let has_map = !logs.filter().account_map.is_empty();
    if has_map || logs.has_table(Table::Reservations) {
        questions.push(ask(&[By::Account]));
    }
    if !logs.filter().picks_processes() {
        questions.push(Question { by: BY_HOUR.to_vec(), figures: FIGURES_OF_GPUS.to_vec() });
        let figures = vec![Figure::Held, Figure::Idle, Figure::Reserved];
        questions.push(Question { by: BY_MODEL_AND_HOUR.to_vec(), figures });
        questions
            .push(Question { by: BY_RUN_AND_MODEL.to_vec(), figures: vec![Figure::PeakGpuMemory] });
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
