//! Which figures a report shows.

use clap::ValueEnum;

use crate::cli::report::{FigureChoice, ReportArgs};
use history::frames::NO_KEY;
use history::report::figure::Figure;
use history::report::is_of_processes;
use history::report::labels::Labels;
use history::report::prices::Prices;
use history::report::totals::{By, Totals};
use history::source::Logs;
use model::UsageError;
use model::rows::Table;

/// Those of `--figures`, or else `usual`, and the one of `--sort`.
pub fn chosen(
    args: &ReportArgs,
    usual: Vec<Figure>,
    of_processes: bool,
    prices: &Prices,
) -> Result<Vec<Figure>, UsageError> {
    let mut figures = if args.figures.is_empty() { usual } else { Vec::new() };
    for choice in &args.figures {
        match choice {
            FigureChoice::All => figures.extend(all(of_processes, prices)),
            FigureChoice::One(figure) => figures.push(*figure),
        }
    }
    let is_hours = |figure: &Figure| matches!(figure, Figure::Hours | Figure::GpuHours);
    if let Some(sort) = args.sort
        && !(is_hours(&sort) && figures.iter().any(is_hours))
    {
        figures.push(sort);
    }
    for figure in &figures {
        if let Some(obstacle) = figure.obstacle(of_processes, prices) {
            return Err(UsageError(format!("{} {obstacle}", figure.name())));
        }
    }
    Ok(figures)
}

fn all(of_processes: bool, prices: &Prices) -> Vec<Figure> {
    let other_name_of_hours = if of_processes { Figure::Hours } else { Figure::GpuHours };
    let mut all = Figure::value_variants().to_vec();
    all.retain(|it| *it != other_name_of_hours && it.obstacle(of_processes, prices).is_none());
    all
}

/// `extra` are shown where the logs have their table.
pub fn for_people(by: &[By], extra: &[Figure], prices: &Prices, logs: &Logs) -> Vec<Figure> {
    let mut figures = Figure::basic(is_of_processes(by, logs));
    for figure in extra {
        let table = match figure {
            Figure::Reserved | Figure::Unused => Table::Reservations,
            Figure::SmActive | Figure::TensorActive => Table::Activity,
            Figure::CpuHours | Figure::PeakRam => Table::Runs,
            Figure::Coverage => Table::Gpus,
            _ => Table::Processes,
        };
        if logs.has_table(table) {
            figures.push(*figure);
        }
    }
    figures.extend(Figure::implied_by(prices));
    figures.retain(|it| !matches!(it, Figure::Samples | Figure::EnergyCost | Figure::TimeCost));
    figures
}

/// What someone who asks by these keys also wants to see. By user there is nothing, since that
/// report is run over the longest ranges and each table that is read takes time.
pub fn of_interest(by: &[By], logs: &Logs) -> &'static [Figure] {
    use Figure::*;
    let has = |keys: &[By]| keys.iter().any(|key| by.contains(key));
    if has(&[By::Process]) {
        &[Util]
    } else if has(&[By::Run]) {
        &[Util, CpuHours, PeakRam]
    } else if has(&[By::Container, By::Unit]) {
        &[]
    } else if has(&[By::Job, By::Pod]) {
        &[Util, SmActive, Reserved, Unused]
    } else if has(&[By::Account, By::Partition]) {
        &[Util, Reserved, Unused]
    } else if by == [By::Host] && !is_of_processes(by, logs) {
        &[Coverage]
    } else if has(&[By::Gpu, By::Model]) && !is_of_processes(by, logs) {
        &[SmActive, TensorActive]
    } else {
        &[]
    }
}

/// Whether any line has a job, say, which none has on a machine without a scheduler.
pub fn names_any(totals: &Totals, label: fn(&Labels) -> &str) -> bool {
    totals.charged_lines().any(|line| !["", &**NO_KEY].contains(&label(&line.labels)))
}

/// Takes out of a table for people the columns that no one asked for and that say nothing.
pub fn drop_blank(Totals { figures, total, of_processes, prices, .. }: &mut Totals) {
    use Figure::*;
    figures.retain(|figure| match figure {
        Down => figure.value(total, prices) > Some(0.0),
        Util if !*of_processes => true,
        Util | SmActive | TensorActive | Reserved | Unused | PeakGpus | CpuHours | PeakRam
        | Coverage => figure.value(total, prices).is_some(),
        _ => true,
    });
}
