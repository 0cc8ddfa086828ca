//! How much an event matters.

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, clap::ValueEnum)]
pub enum Severity {
    Info,
    Warning,
    Error,
}

impl Severity {
    /// From a `severity` cell. One that this release does not know counts as info.
    pub fn of_cell(text: &str) -> Self {
        let is_it = |severity: &Self| text.eq_ignore_ascii_case(severity.name());
        [Self::Warning, Self::Error].into_iter().find(is_it).unwrap_or(Self::Info)
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Info => "info",
            Self::Warning => "warning",
            Self::Error => "error",
        }
    }
}
