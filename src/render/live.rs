//! The cells that `watch`, `top` and `status` share.

use model::throttle::Reasons;

/// A rounded figure, or `-` if it is unknown.
pub fn whole(value: Option<f64>, unit: &str) -> String {
    value.map_or("-".to_owned(), |value| format!("{value:.0}{unit}"))
}

/// All the reasons if they fit, else the gravest and a count of the others.
pub fn fitted_reasons(reasons: Reasons, room: usize) -> String {
    let all = reasons.to_string();
    match all.rsplit_once('|') {
        Some((others, last)) if all.len() > room => {
            format!("{last}+{}", others.split('|').count())
        }
        _ => all,
    }
}

/// In one unit, so that it fits four columns.
pub fn brief(seconds: f64) -> String {
    match seconds.round() as u64 {
        seconds @ ..120 => format!("{seconds}s"),
        seconds @ ..7200 => format!("{}m", seconds / 60),
        seconds @ ..172_800 => format!("{}h", seconds / 3600),
        seconds => format!("{}d", seconds / 86_400),
    }
}
