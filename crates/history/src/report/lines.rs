//! The lines of one table: which groups each takes, what is left of them, and their order.

use std::cmp::Ordering;
use std::collections::hash_map::Entry;
use std::sync::LazyLock;

use foldhash::HashMap;
use model::block::Name;
use model::rows::Table;

use super::exact::{Peak, Sum, Total};
use super::figure::Figure;
use super::groups::{Group, Subject};
use super::keys::{mix, ordinal};
use super::labels::{Label, Labels};
use super::prices::Bill;
use super::sums::Sums;
use super::totals::{By, Line, NO_PROCESS, Question, Totals};
use crate::frames::{Gpu, Roster};
use crate::source::ColumnSet;

pub struct Lines<'a> {
    pub question: &'a Question,
    pub of_processes: bool,
    /// Those that its figures need. The groups of other tables give it no lines.
    pub columns: ColumnSet,
    /// Each with the position of a GPU of its own in the roster.
    lines: HashMap<u64, (Line, usize)>,
}

impl<'a> Lines<'a> {
    pub fn new(question: &'a Question, of_processes: bool, bill: Bill) -> Self {
        let columns = Figure::columns(&question.figures, of_processes, bill);
        Self { question, of_processes, columns, lines: HashMap::default() }
    }

    pub fn count(&self) -> usize {
        self.lines.len()
    }

    /// `price` is that of an hour of its GPU.
    pub fn add(&mut self, group: &Group, gpu: &Gpu, bill: Bill, price: Option<f64>) {
        let for_gpus;
        let (sums, has_a_line) = match (group.subject, self.of_processes) {
            (Subject::Gpu, true) => return,
            (Subject::Gpu, false) => (&group.sums, true),
            (Subject::Charges(table), true) => (&group.sums, self.columns.has_table(table)),
            (Subject::Charges(table), false) => {
                for_gpus = group.sums.for_gpus(table);
                (&for_gpus, table != Table::Gpus && self.columns.has_table(table))
            }
        };
        let uncharged = self.of_processes && group.subject == Subject::Charges(Table::Gpus);
        let line = match self.lines.entry(self.key(group, gpu, uncharged)) {
            _ if self.of_processes && !has_a_line => return,
            Entry::Vacant(_) if !has_a_line => return,
            Entry::Vacant(place) => {
                &mut place.insert((Line { uncharged, ..Line::default() }, group.gpu)).0
            }
            Entry::Occupied(place) => &mut place.into_mut().0,
        };
        if line.sums.span.is_none() || sums.span.map(|it| it.end) > line.sums.span.map(|it| it.end)
        {
            label(line, &self.question.by, &group.labels, gpu);
        }
        line.sums.merge(sums);
        if let Some(price) = price {
            line.sums.priced.merge(&bill.of(sums).seconds.times(price));
        }
    }

    fn key(&self, group: &Group, gpu: &Gpu, uncharged: bool) -> u64 {
        let (labels, mut key) = (&group.labels, u64::from(uncharged));
        for &by in &self.question.by {
            let name = labels.get(Label::of(by));
            key = match by {
                By::Gpu => mix(mix(key, name.id()), group.gpu as u64),
                By::Model => mix(key, gpu.model.id()),
                _ if by.is_of_calendar() => {
                    mix(key, labels.clock.and_then(|it| ordinal(by, it)).map_or(0, |it| !it as u64))
                }
                By::Process => {
                    // Other tools' logs have only a PID, and reservations only an owner.
                    let apart = match group.subject {
                        Subject::Charges(Table::Reservations | Table::Runs) => {
                            labels.get(Label::User).id()
                        }
                        _ if name.is_empty() => labels.pid.map_or(0, |pid| !pid as u64),
                        _ => 0,
                    };
                    [gpu.host.id(), name.id(), apart].into_iter().fold(key, mix)
                }
                _ => mix(key, name.id()),
            };
        }
        key
    }

    /// Follows the host's last group. A GPU has the index that it had last, unless the lines are by
    /// time, or a filter may have chosen it by an earlier one.
    pub fn end(&mut self, roster: &Roster, has_all_gpus: bool) {
        let by = &self.question.by;
        if by.contains(&By::Gpu) {
            for (Line { labels, .. }, gpu) in self.lines.values_mut() {
                labels.set(Label::GpuUuid, &roster[*gpu].uuid);
                labels.set(Label::GpuName, &roster[*gpu].model);
                if has_all_gpus && !by.iter().any(|by| by.is_of_calendar()) {
                    labels.gpu_index = roster[*gpu].index;
                }
            }
        }
    }

    pub fn merge(&mut self, other: Self) {
        for (key, theirs) in other.lines {
            match self.lines.entry(key) {
                Entry::Vacant(place) => drop(place.insert(theirs)),
                Entry::Occupied(own) => own.into_mut().0.sums.merge(&theirs.0.sums),
            }
        }
    }

    pub fn finish(self) -> Totals {
        let Question { by, figures } = self.question.clone();
        let mut totals =
            Totals { by, figures, of_processes: self.of_processes, ..Totals::default() };
        totals.lines = self.lines.into_values().map(|(line, _)| line).collect();
        totals.lines.retain(|line| !line.uncharged || is_anything_left(&line.sums));
        // The last digit of a large total depends on the order of its terms.
        sort(&mut totals.lines, &totals.by);
        for line in &totals.lines {
            totals.total.merge(&line.sums);
            if line.uncharged {
                totals.uncharged.merge(&line.sums);
            } else if self.of_processes {
                totals.charged.merge(&line.sums);
            }
        }
        let lists_processes = !self.of_processes && totals.total.holder_rows > 0;
        let lines = totals.lines.iter_mut().map(|line| &mut *line.sums);
        for sums in lines.chain([&mut totals.total]) {
            sums.gpus_in_use = Peak(std::mem::take(&mut sums.minutes_in_use).most_at_once());
            if lists_processes && (sums.holder_rows == 0 || sums.held == Sum::ZERO) {
                sums.gpus_in_use.reach(Some(0.0));
                [&mut sums.held, &mut sums.idle].into_iter().for_each(|sum| sum.merge(&Sum::ZERO));
            } else if self.of_processes && sums.rows == 0 && sums.unused.is_positive() {
                // It reserved GPUs, and was seen to run nothing.
                let used = [&mut sums.used.seconds, &mut sums.used.joules, &mut sums.idle];
                used.into_iter().for_each(|sum| sum.merge(&Sum::ZERO));
            }
        }
        // Hours that were unknown may now be 0, which comes before unknown.
        sort(&mut totals.lines, &totals.by);
        totals
    }
}

fn is_anything_left(no_one: &Sums) -> bool {
    let left = [no_one.used.seconds, no_one.used.joules, no_one.billed.seconds];
    no_one.holder_rows == 0 || left.iter().any(|sum| sum.exceeds_rounding(no_one.holder_rows))
}

/// The model of a GPU that no row names.
pub fn model_of(gpu: &Gpu) -> &Name {
    static UNKNOWN_MODEL: LazyLock<Name> = LazyLock::new(|| Name::new("(unknown)"));
    gpu.model.or(&UNKNOWN_MODEL)
}

/// Gives a line those of a group's labels that its own keys determine.
fn label(Line { labels, uncharged, .. }: &mut Line, by: &[By], group: &Labels, gpu: &Gpu) {
    static NO_ONE: LazyLock<Name> = LazyLock::new(|| Name::new(NO_PROCESS));
    let of_owner = |label| if *uncharged { &NO_ONE } else { group.get(label) };
    for &by in by {
        match by {
            By::Gpu | By::Host | By::Process => labels.set(Label::Host, &gpu.host),
            By::Model => labels.set(Label::Model, model_of(gpu)),
            _ if by.is_of_calendar() => labels.clock = group.clock,
            _ => labels.set(Label::of(by), of_owner(Label::of(by))),
        }
        if by == By::Gpu {
            labels.gpu_index = group.gpu_index;
        } else if by == By::Run {
            labels.set(Label::RunName, group.get(Label::RunName));
        } else if by == By::Process {
            (labels.pid, labels.process_start) = (group.pid, group.process_start);
            labels.set(Label::ProcessId, of_owner(Label::ProcessId));
            labels.set(Label::User, of_owner(Label::User));
            labels.set(Label::ProcessName, group.get(Label::ProcessName));
            labels.set(Label::Command, group.get(Label::Command));
        }
    }
}

/// By the keys in turn, except that the processes' keys at the end give way to the hours.
fn sort(lines: &mut [Line], by: &[By]) {
    let leading = by.iter().rposition(|by| !by.is_of_processes()).map_or(0, |last| last + 1);
    let by_keys = |keys: &[By], a: &Line, b: &Line| {
        let mut orders = keys.iter().map(|by| compare(*by, a, b));
        orders.find(|order| order.is_ne()).unwrap_or(Ordering::Equal)
    };
    let size =
        |Line { sums, .. }: &Line| (sums.billed.seconds, sums.used.seconds, sums.memory_mib.0);
    lines.sort_unstable_by(|a, b| {
        by_keys(&by[..leading], a, b)
            .then(a.uncharged.cmp(&b.uncharged))
            .then_with(|| size(b).partial_cmp(&size(a)).unwrap_or(Ordering::Equal))
            .then_with(|| by_keys(&by[leading..], a, b))
    });
}

fn compare(by: By, first: &Line, second: &Line) -> Ordering {
    let (a, b) = (&first.labels, &second.labels);
    let order = match by {
        By::Gpu => {
            let theirs = (b.host(), b.gpu_index, b.gpu_uuid(), b.gpu_name());
            (a.host(), a.gpu_index, a.gpu_uuid(), a.gpu_name()).cmp(&theirs)
        }
        By::Day | By::Week | By::Month | By::Weekday | By::Hour => {
            a.clock.map(|clock| ordinal(by, clock)).cmp(&b.clock.map(|clock| ordinal(by, clock)))
        }
        By::Job => (a.job().len(), a.job()).cmp(&(b.job().len(), b.job())),
        By::Process => {
            let theirs = (b.host(), b.pid, b.process_id(), b.user());
            (a.host(), a.pid, a.process_id(), a.user()).cmp(&theirs)
        }
        _ => a.get(Label::of(by)).cmp(b.get(Label::of(by))),
    };
    if by.is_of_processes() { first.uncharged.cmp(&second.uncharged).then(order) } else { order }
}
