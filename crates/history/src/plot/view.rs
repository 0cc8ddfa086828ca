//! The history at the detail that a page has room for.

use std::borrow::Cow;

use super::History;
use super::bins::{Bins, Spell, unseen_pause, wider_than};
use super::holders::{every_holder, main_holders};
use super::readings::{ActivityCurve, Curve, series};
use super::track::Track;
use crate::plot::drawing::{Detail, GpuTimeline, Host, Millis, Shade, Span, Timeline};

/// Marks are wider than points, so faults that are close together share one.
const POINTS_PER_MARK: usize = 6;

impl History {
    /// `None` if no row has a time.
    pub fn view(&self, detail: Detail) -> Option<Timeline> {
        let scale = Scale { span: self.span?, width: self.width, detail };
        let only_held = self.focus.is_some();
        let hosts = self.hosts.iter().map(|(name, tracks)| scale.host(name, tracks, only_held));
        let mut hosts: Vec<_> = hosts.filter(|host| !host.gpus.is_empty()).collect();
        hosts.sort_by_cached_key(|host| with_numbers_padded(&host.name));
        Some(Timeline { span: scale.span, step: scale.step(detail.points), hosts })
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
    span: Span,
    width: Millis,
    detail: Detail,
}

impl Scale {
    /// The narrowest round width that gives at most `most` bins, or about that.
    fn step(&self, most: usize) -> Millis {
        let fits = |step: &Millis| self.span.length() <= step * most.max(1) as Millis;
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

    fn host(&self, name: &str, tracks: &[Track], only_held: bool) -> Host {
        let cell = self.step(self.detail.cells);
        let marks = self.step(self.detail.cells / 2);
        let (mut readings, mut faults) = (Bins::default(), Bins::default());
        for track in tracks {
            readings.gather(&track.readings, cell);
            faults.gather(&track.faults, marks);
        }
        let heat = readings.values().filter_map(|bin| bin.point(Curve::Utilization as usize));
        let mut gpus: Vec<_> = self.gpu_tracks(tracks).iter().map(|t| self.gpu(t)).collect();
        gpus.retain(|gpu| !only_held || !gpu.holdings.is_empty());
        gpus.sort_by(|a, b| (a.index, &a.uuid).cmp(&(b.index, &b.uuid)));
        Host {
            name: name.to_owned(),
            heat: heat.map(|point| (point.span, point.mean)).collect(),
            faults: faults.values().cloned().collect(),
            gpus,
        }
    }

    /// Gives each GPU the holders and faults that name it by index alone, and its host's faults.
    fn gpu_tracks<'a>(&self, tracks: &'a [Track]) -> Vec<Cow<'a, Track>> {
        let (known, strays): (Vec<_>, Vec<_>) = tracks.iter().partition(|t| t.has_gpu_rows());
        let mut gpus: Vec<_> = known.into_iter().map(Cow::Borrowed).collect();
        let (host_wide, strays): (Vec<_>, Vec<_>) = strays.into_iter().partition(|stray| {
            stray.uuid.is_empty() && stray.index.is_none() && stray.shares.values().next().is_none()
        });
        for stray in strays {
            let is_it = |gpu: &&mut Cow<Track>| {
                let by_index = stray.uuid.is_empty() || gpu.uuid.is_empty();
                by_index && stray.index.is_some() && gpu.index == stray.index
            };
            match gpus.iter_mut().find(is_it).map(Cow::to_mut) {
                Some(gpu) => {
                    gpu.shares.gather(&stray.shares, self.width);
                    gpu.others.gather(&stray.others, self.width);
                    gpu.faults.gather(&stray.faults, self.width);
                }
                None => gpus.push(Cow::Borrowed(stray)),
            }
        }
        for host in host_wide {
            gpus.iter_mut().for_each(|gpu| gpu.to_mut().faults.gather(&host.faults, self.width));
        }
        gpus
    }

    fn gpu(&self, track: &Track) -> GpuTimeline {
        let step = self.step(self.detail.points);
        let readings = track.readings.widened(step);
        let activity = track.activity.widened(step);
        let activity = |curve: ActivityCurve| series(&activity, curve as usize, step);
        let series = |curve: Curve| series(&readings, curve as usize, step);
        let throttled = |spell: Spell| match spell.missing() * 2 > spell.span.length() {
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
        let holdings = every_holder(&track.shares, self.width, self.detail.holdings);
        let column = self.step(self.detail.holdings);
        GpuTimeline {
            index: track.index,
            uuid: track.uuid.clone(),
            name: track.name.clone(),
            utilization: series(Curve::Utilization),
            memory: series(Curve::Memory),
            power: series(Curve::Power),
            temperature: series(Curve::Temperature),
            clock: series(Curve::Clock),
            sm_activity: activity(ActivityCurve::Sm),
            tensor_activity: activity(ActivityCurve::Tensor),
            recorded: recorded.collect(),
            others: others.into_iter().map(|(span, ())| span).collect(),
            shades,
            faults: track.faults.widened(marks).values().cloned().collect(),
            holdings: holdings
                .unwrap_or_else(|| main_holders(&track.shares.widened(column), column)),
        }
    }
}

/// One span for each run of consecutive spells of the same kind.
fn runs<'a, K: PartialEq>(
    spells: impl Iterator<Item = &'a Spell>,
    step: Millis,
    kind: impl Fn(Spell) -> K,
) -> Vec<(Span, K)> {
    let mut runs: Vec<(Span, K)> = Vec::new();
    for &spell in spells {
        match runs.last_mut() {
            Some((span, last))
                if *last == kind(spell) && spell.span.from <= span.to + unseen_pause(step) =>
            {
                span.to = spell.span.to;
            }
            _ => runs.push((spell.span, kind(spell))),
        }
    }
    runs
}
