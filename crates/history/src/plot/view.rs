//! The history at the detail that a page has room for.

use super::bins::{Bins, Spell, unseen_pause, wider_than};
use super::holders::{every_holder, main_holders};
use super::readings::series;
use super::track::Track;
use super::{Curve, History, HostTracks};
use crate::plot::drawing::{Detail, FaultMark, GpuTimeline, Host, Shade, Timeline};
use model::periods::Period;

/// Marks are wider than points, so faults that are close together share one.
const POINTS_PER_MARK: usize = 6;

impl History {
    /// `None` if no row has a time.
    pub fn view(&self, detail: Detail) -> Option<Timeline> {
        let scale = Scale { span: self.span?, width: self.hosts.first()?.whole.width, detail };
        let only_held = self.focus.is_some();
        let hosts = self.hosts.iter().map(|host| scale.host(host, only_held));
        let mut hosts: Vec<_> = hosts.filter(|host| !host.gpus.is_empty()).collect();
        hosts.sort_by_cached_key(|host| with_numbers_padded(&host.name));
        Some(Timeline { span: scale.span, step: scale.step(detail.points), hosts })
    }
}

impl Track {
    /// By itself, on an axis of this span.
    pub fn view(&self, span: Period, points: usize) -> GpuTimeline {
        let detail = Detail { points, holdings: points, cells: points };
        Scale { span, width: self.width, detail }.gpu(self, &Bins::default())
    }
}

/// Sorts node9 before node10.
fn with_numbers_padded(name: &str) -> Vec<u8> {
    let parts = name.as_bytes().chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit());
    let zeros =
        |part: &[u8]| if part[0].is_ascii_digit() { 20usize.saturating_sub(part.len()) } else { 0 };
    parts.flat_map(|part| [&vec![b'0'; zeros(part)], part].concat()).collect()
}

struct Scale {
    span: Period,
    width: i64,
    detail: Detail,
}

impl Scale {
    /// The narrowest round width that gives at most `most` bins, or about that.
    fn step(&self, most: usize) -> i64 {
        let fits = |step: &i64| self.span.millis() <= step * most.max(1) as i64;
        let mut round = self.width;
        loop {
            let next = wider_than(round);
            let mut steps = [round, 2 * round, 3 * round].into_iter();
            if let Some(step) = steps.find(|step| *step < next && fits(step)) {
                return step;
            }
            round = next;
        }
    }

    fn host(&self, HostTracks { name, gpus, whole }: &HostTracks, only_held: bool) -> Host {
        let cell = self.step(self.detail.cells);
        let marks = self.step(self.detail.cells / 2);
        let (mut readings, mut faults) = (Bins::default(), Bins::default());
        for track in gpus.iter().chain([whole]) {
            readings.gather(&track.readings, cell);
            faults.gather(&track.faults, marks);
        }
        let heat = readings.values().filter_map(|bin| bin.point(Curve::Utilization.position()));
        let mut gpus: Vec<_> = gpus.iter().map(|track| self.gpu(track, &whole.faults)).collect();
        gpus.retain(|gpu| !only_held || !gpu.holdings.is_empty());
        gpus.sort_by(|a, b| a.id.cmp(&b.id));
        Host {
            name: name.clone(),
            heat: heat.map(|point| (point.span, point.mean)).collect(),
            faults: faults.values().cloned().collect(),
            gpus,
        }
    }

    fn gpu(&self, track: &Track, hosts_faults: &Bins<FaultMark>) -> GpuTimeline {
        let step = self.step(self.detail.points);
        let readings = track.readings.widened(step);
        let activity = track.activity.widened(step);
        let run = track.run.widened(step);
        let series = |curve: Curve| match curve {
            Curve::Sm | Curve::Tensor => series(&activity, curve.position(), step),
            Curve::Cpu | Curve::Ram => series(&run, curve.position(), step),
            _ => series(&readings, curve.position(), step),
        };
        let throttled = |spell: Spell| match spell.missing() * 2 > spell.span.millis() {
            true => Shade::PartlyThrottled,
            false => Shade::Throttled,
        };
        let mut shades = runs(track.throttled.widened(step).values(), step, throttled);
        shades.extend(runs(track.down.widened(step).values(), step, |_| Shade::Down));
        let covered =
            readings.values().map(|bin| &bin.covered).filter(|covered| covered.seconds > 0.0);
        let recorded = runs(covered, step, |_| ()).into_iter().map(|(span, ())| span);
        let others = runs(track.others.widened(step).values(), step, |_| ());
        let marks = self.step(self.detail.points / POINTS_PER_MARK);
        let mut faults = track.faults.widened(marks);
        faults.gather(hosts_faults, marks);
        let holdings = every_holder(&track.shares, self.width, self.detail.holdings);
        let column = self.step(self.detail.holdings);
        GpuTimeline {
            id: track.gpu.clone(),
            series: Curve::ALL.map(series),
            recorded: recorded.collect(),
            others: others.into_iter().map(|(span, ())| span).collect(),
            shades,
            faults: faults.values().cloned().collect(),
            holdings: holdings
                .unwrap_or_else(|| main_holders(&track.shares.widened(column), column)),
        }
    }
}

/// One span for each run of consecutive spells of the same kind.
fn runs<'a, K: PartialEq>(
    spells: impl Iterator<Item = &'a Spell>,
    step: i64,
    kind: impl Fn(Spell) -> K,
) -> Vec<(Period, K)> {
    let mut runs: Vec<(Period, K)> = Vec::new();
    for &spell in spells {
        match runs.last_mut() {
            Some((span, last))
                if *last == kind(spell) && spell.span.start <= span.end + unseen_pause(step) =>
            {
                span.end = spell.span.end;
            }
            _ => runs.push((spell.span, kind(spell))),
        }
    }
    runs
}
