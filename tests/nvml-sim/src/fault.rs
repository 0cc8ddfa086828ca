use serde::{Deserialize, Serialize};

use crate::code::Code;

/// Something that goes wrong in a call. In JSON: `{"function": "Power", "effect": {"error": 15}}`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Fault {
    /// Applies to every function whose name contains this; empty means all.
    #[serde(default)]
    pub function: String,
    pub effect: Effect,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Effect {
    /// Return this code.
    Error(Code),
    /// Sleep, then answer.
    DelayMs(f64),
    /// Block until the fault is removed, then answer.
    Hang,
    /// Never return, even once the fault is removed.
    HangForever,
    /// Abort the calling process.
    Crash,
}

impl Effect {
    /// This effect in the functions whose names contain `function`.
    pub fn on(self, function: &str) -> Fault {
        Fault { function: function.into(), effect: self }
    }

    pub fn everywhere(self) -> Fault {
        self.on("")
    }
}
