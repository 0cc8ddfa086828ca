//! Who held a GPU when, as bars coloured by user, and the marks of faults above it.

use maud::{Markup, html};

use super::axis::Axis;
use super::canvas::strip;
use crate::plot::drawing::{FaultMark, GpuTimeline, Holding};
use crate::words::{counted, shortened};
use model::rows::UNKNOWN_USER;

/// Okabe and Ito's colours, which readers of any colour vision can tell apart, are this many.
const COLOURS: usize = 7;

/// A bar this wide, in percent, carries its user's name, so that colour is never the only clue.
const ROOM_FOR_A_NAME: f64 = 5.0;
const ROOM_FOR_A_LABEL: f64 = 9.0;

/// The users who have a colour of their own.
pub struct Palette {
    users: Vec<String>,
    has_others: bool,
    /// Whether a filter leaves out some processes.
    is_filtered: bool,
}

impl Palette {
    /// `users` are in order of their share.
    pub fn new<'a>(users: impl Iterator<Item = &'a str>, is_filtered: bool) -> Self {
        let mut users: Vec<_> = users.take(COLOURS + 1).map(str::to_owned).collect();
        let has_others = users.len() > COLOURS;
        users.truncate(COLOURS);
        Self { users, has_others, is_filtered }
    }

    pub fn class(&self, user: &str) -> String {
        let user = if user.is_empty() { UNKNOWN_USER } else { user };
        format!("u{}", self.users.iter().position(|name| name == user).unwrap_or(COLOURS))
    }

    /// `more` are further items.
    pub fn legend(&self, more: Markup) -> Markup {
        html! {
            ul.legend {
                @for user in &self.users { li { i class=(self.class(user)) {} (shortened(user, 32)) } }
                @if self.has_others { li { i class={ "u" (COLOURS) } {} "other users" } }
                li { i.idle {} "held idle" }
                @if self.is_filtered { li { i.others {} "others' processes" } }
                li { i.empty {} "no process" }
                li { i.gap {} "no data" }
                (more)
            }
        }
    }
}

pub fn lane(gpu: &GpuTimeline, axis: &Axis, palette: &Palette) -> Markup {
    html! {
        .lane {
            (strip(axis, [("empty", &gpu.recorded[..]), ("others", &gpu.others[..])]))
            @for holding in &gpu.holdings { (bar(holding, axis, palette)) }
        }
    }
}

fn bar(holding: &Holding, axis: &Axis, palette: &Palette) -> Markup {
    let Holding { span, holder, idle, lane, lanes, .. } = holding;
    let left = axis.percent(span.start);
    let width = axis.percent(span.end) - left;
    let mut style = format!("left:{left:.2}%;width:{width:.2}%");
    if *lanes > 1 {
        style += &format!(";top:{}%;height:{}%", 100 * lane / lanes, 100 / lanes);
    }
    let class = palette.class(&holder.user) + if *idle { " idle" } else { "" };
    html! {
        i class=(class) style=(style) title=(describe(holding, axis)) {
            @if width >= ROOM_FOR_A_NAME && *lanes <= 2 { b { (shortened(&holder.user, 32)) } }
        }
    }
}

fn describe(holding: &Holding, axis: &Axis) -> String {
    let Holding { span, holder, several, with_others, idle, .. } = holding;
    let more = if *several { " and more" } else { "" };
    let pid = holder.pid.map(|pid| format!("PID {pid}{more}")).unwrap_or_default();
    let parts = [&*holder.user, &holder.process, &pid, &holder.job];
    let parts = parts.iter().filter(|part| !part.is_empty()).map(|part| shortened(part, 200));
    format!(
        "{}{}\n{} to {}{}",
        parts.collect::<Vec<_>>().join(", "),
        if *with_others { ", among other processes" } else { "" },
        axis.show(span.start),
        axis.show(span.end),
        if *idle { ", idle" } else { "" },
    )
}

pub fn fault_legend() -> Markup {
    html! { li { em.mark {} "error" } li { em.mark.warning {} "warning" } }
}

/// With `labelled`, a mark is named where there is room.
pub fn marks(faults: &[FaultMark], axis: &Axis, labelled: bool) -> Markup {
    let next = faults.iter().skip(1).map(|fault| axis.percent(fault.at)).chain([100.0]);
    html! {
        @for (fault, next) in faults.iter().zip(next) {
            @let left = axis.percent(fault.at);
            @let more = match fault.count {
                0 | 1 => String::new(),
                count => format!(", and {}", counted(count - 1, "other fault")),
            };
            @let title = format!("{}, {}{more}", shortened(&fault.label, 32), axis.show(fault.at));
            em.mark.warning[!fault.is_error] style=(format!("left:{left:.2}%")) title=(title) {
                @if labelled && next - left >= ROOM_FOR_A_LABEL { b { (shortened(&fault.label, 16)) } }
            }
        }
    }
}
