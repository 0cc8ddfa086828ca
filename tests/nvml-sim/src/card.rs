//! Profiles of real cards, each as it was idle and under load. README.md says where they come from.

use std::io;

use serde_json::{Value, json};

use crate::Scenario;

macro_rules! cards {
    ($($name:literal)*) => {
        /// The names that [`Scenario::of_card`] and a GPU's `card` key take.
        pub const CARDS: &[&str] = &[$($name),*];
        const PROFILES: &[&str] = &[$(include_str!(concat!("../cards/", $name, ".json"))),*];
    };
}

cards! {
    "a10g" "h100" "h100-mig" "h200" "h200-mig" "l40s"
    "rtx-2080-super-595" "rtx-2080-super-610" "rtx-4080-super" "t4"
}

impl Scenario {
    /// A machine with one real card and its driver. `load` is `idle` or `loaded`.
    pub fn of_card(card: &str, load: &str) -> io::Result<Self> {
        Self::from_json(json!({"gpus": [{"card": card, "load": load}]}))
    }

    /// A GPU with a `card` key starts from that profile, and its other keys override it.
    pub(crate) fn from_json(mut scenario: Value) -> io::Result<Self> {
        let mut driver_version = None;
        for gpu in scenario.get_mut("gpus").and_then(Value::as_array_mut).into_iter().flatten() {
            let Some(keys) = gpu.as_object_mut() else { continue };
            let Some(card) = keys.remove("card") else { continue };
            let load = keys.remove("load").unwrap_or(json!("idle"));
            let mut profile = profile(&card)?;
            let Some(load @ ("idle" | "loaded")) = load.as_str() else {
                return Err(io::Error::other(format!("load is idle or loaded, not {load}")));
            };
            let overrides = std::mem::replace(gpu, profile["always"].take());
            overlay(gpu, profile[load].take());
            overlay(gpu, overrides);
            driver_version.get_or_insert(profile["driver_version"].take());
        }
        if let (Some(version), Some(keys)) = (driver_version, scenario.as_object_mut()) {
            keys.entry("driver_version").or_insert(version);
        }
        Ok(serde_json::from_value(scenario)?)
    }
}

fn profile(card: &Value) -> io::Result<Value> {
    let Some(position) = CARDS.iter().position(|name| card == name) else {
        return Err(io::Error::other(format!("{card} is not one of {}", CARDS.join(", "))));
    };
    Ok(serde_json::from_str(PROFILES[position])?)
}

/// Objects are merged key by key. Anything else is replaced.
fn overlay(base: &mut Value, top: Value) {
    match (base, top) {
        (Value::Object(base), Value::Object(top)) => {
            for (key, value) in top {
                overlay(base.entry(key).or_insert(Value::Null), value);
            }
        }
        (base, top) => *base = top,
    }
}
