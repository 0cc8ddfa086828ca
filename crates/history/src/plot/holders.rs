//! Who had a GPU open in each step of time, and the bars that this makes.

use std::sync::Arc;

use super::bins::{Absorb, Bins, Spell, unseen_pause};
use crate::plot::drawing::{Holder, Holding};
use model::periods::Period;

/// As many as a GPU has MIG instances. More could not be told apart in one bar's height.
const MOST_AT_ONCE: usize = 7;

#[derive(Clone)]
pub struct HeldShare {
    pub holder: Arc<Holder>,
    pub held: Spell,
    pub idle_seconds: f32,
    pub with_others: bool,
}

impl Absorb for HeldShare {
    fn absorb(&mut self, other: Self) {
        self.with_others |= other.with_others || !other.holder.is_like(&self.holder);
        if other.held.seconds > self.held.seconds {
            self.holder = other.holder;
        }
        self.held.absorb(other.held);
        self.idle_seconds += other.idle_seconds;
    }
}

#[derive(Clone)]
pub struct Shares(pub Vec<HeldShare>);

impl From<HeldShare> for Shares {
    fn from(share: HeldShare) -> Self {
        Self(vec![share])
    }
}

impl Absorb<HeldShare> for Shares {
    #[inline]
    fn absorb(&mut self, share: HeldShare) {
        if let Some(mine) = self.0.iter_mut().find(|mine| mine.holder == share.holder) {
            return mine.absorb(share);
        }
        if self.0.len() < MOST_AT_ONCE {
            self.0.reserve_exact(1);
            return self.0.push(share);
        }
        // In a crowd it joins a process of the same user if it can, which keeps the colour true.
        let rank = |mine: &&mut HeldShare| {
            let (one, other) = (&mine.holder, &share.holder);
            (one.user != other.user, !one.is_like(other), mine.held.seconds.to_bits())
        };
        if let Some(mine) = self.0.iter_mut().min_by_key(rank) {
            mine.absorb(share);
        }
    }
}

impl Absorb for Shares {
    fn absorb(&mut self, other: Self) {
        other.0.into_iter().for_each(|share| self.absorb(share));
    }
}

impl HeldShare {
    fn holding(&self) -> Holding {
        Holding {
            span: self.held.span,
            holder: self.holder.clone(),
            several: false,
            with_others: self.with_others,
            idle: self.idle_seconds > 0.0 && self.idle_seconds * 2.0 >= self.held.seconds,
            lane: 0,
            lanes: 1,
        }
    }
}

/// A bar for every holder, side by side where they overlap. `None` if they do not fit.
pub fn every_holder(bins: &Bins<Shares>, width: i64, most: usize) -> Option<Vec<Holding>> {
    let mut bars = join(bins.values().flat_map(|shares| &shares.0).map(HeldShare::holding), width);
    bars.sort_by_key(|bar| (bar.span.start, bar.holder.pid));
    if bars.len() > most {
        return None;
    }
    let lanes = assign_lanes(&mut bars, width);
    if lanes <= MOST_AT_ONCE { Some(bars) } else { None }
}

/// A bar for whoever held the GPU longest in each bin.
pub fn main_holders(bins: &Bins<Shares>, width: i64) -> Vec<Holding> {
    let main = bins.values().filter_map(|Shares(shares)| {
        let longest = shares.iter().max_by(|a, b| a.held.seconds.total_cmp(&b.held.seconds))?;
        let span = shares.iter().map(|share| share.held.span).reduce(Period::joined)?;
        let alike = shares.iter().filter(|share| share.holder.is_like(&longest.holder)).count();
        let with_others = longest.with_others || alike < shares.len();
        Some(Holding { span, several: alike > 1, with_others, ..longest.holding() })
    });
    join(main, width)
}

/// Makes one bar of the consecutive bins of holders that are alike, and alike idle or working.
fn join(pieces: impl Iterator<Item = Holding>, width: i64) -> Vec<Holding> {
    let mut bars: Vec<Holding> = Vec::new();
    let mut open: Vec<usize> = Vec::new();
    for piece in pieces {
        open.retain(|&bar| bars[bar].span.end + 2 * width >= piece.span.start);
        let goes_on = |bar: &Holding| {
            let touches = piece.span.start <= bar.span.end + unseen_pause(width);
            touches && bar.idle == piece.idle && bar.holder.is_like(&piece.holder)
        };
        match open.iter().find(|&&bar| goes_on(&bars[bar])).map(|&bar| &mut bars[bar]) {
            Some(bar) => {
                bar.several |= piece.several || bar.holder.pid != piece.holder.pid;
                bar.span = bar.span.joined(piece.span);
                bar.with_others |= piece.with_others;
            }
            None => {
                open.push(bars.len());
                bars.push(piece);
            }
        }
    }
    bars
}

/// Lays out bars that are in order of their start, as a calendar does. Returns the most lanes used.
fn assign_lanes(bars: &mut [Holding], width: i64) -> usize {
    let (mut most, mut first) = (0, 0);
    while first < bars.len() {
        // The latest bar in each lane, among bars that overlap directly or through others.
        let mut latest: Vec<usize> = Vec::new();
        let mut next = first;
        while let Some(bar) = bars.get(next) {
            let is_over = |&other: &usize| {
                // A job's workers may go idle a bin apart.
                let slack = if bars[other].holder.is_like(&bar.holder) { width } else { 0 };
                bars[other].span.end <= bar.span.start + unseen_pause(width) + slack
            };
            if next > first && latest.iter().all(is_over) {
                break;
            }
            let own = latest
                .iter()
                .position(|other| is_over(other) && bars[*other].holder.is_like(&bar.holder));
            let lane = own.or_else(|| latest.iter().position(is_over)).unwrap_or(latest.len());
            latest.resize(latest.len().max(lane + 1), next);
            (latest[lane], bars[next].lane) = (next, lane);
            next += 1;
        }
        bars[first..next].iter_mut().for_each(|bar| bar.lanes = latest.len());
        (most, first) = (most.max(latest.len()), next);
    }
    most
}
