//! The cells that `watch` and `top` share.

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
