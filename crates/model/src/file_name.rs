//! The names of log files: `<table>-<host>-<YYYYMMDDTHHMMSSZ>[_N].csv[.gz]`.

use std::fmt;

use chrono::{DateTime, NaiveDateTime, Utc};

use super::rows::Table;

/// In a directory's name, what Spark, DuckDB and pyarrow read as a null.
pub const NULL_PARTITION: &str = "__HIVE_DEFAULT_PARTITION__";

const TIME_FORMAT: &str = "%Y%m%dT%H%M%SZ";

/// Sorts by table, host and then age.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct FileName {
    pub table: Table,
    pub host: String,
    /// The first row's `interval_start` (an event's `timestamp`), cut to the second. No row in
    /// the file is earlier.
    pub start: DateTime<Utc>,
    /// 1, or the number that breaks a tie.
    pub sequence: u32,
    pub gzipped: bool,
}

impl FileName {
    /// Accepts exactly the names that the recorder writes.
    pub fn parse(name: &str) -> Option<Self> {
        let plain = name.strip_suffix(".gz");
        let (table, rest) = plain.unwrap_or(name).strip_suffix(".csv")?.split_once('-')?;
        let (host, suffix) = rest.rsplit_once('-')?;
        let (start, sequence) = suffix.split_once('_').unwrap_or((suffix, "1"));
        let parsed = Self {
            table: Table::ALL.into_iter().find(|t| t.name() == table)?,
            host: host.to_owned(),
            start: NaiveDateTime::parse_from_str(start, TIME_FORMAT).ok()?.and_utc(),
            sequence: sequence.parse().ok()?,
            gzipped: plain.is_some(),
        };
        if is_host_name(host) && parsed.to_string() == name { Some(parsed) } else { None }
    }

    pub fn with_gzip(&self, gzipped: bool) -> Self {
        Self { gzipped, ..self.clone() }
    }
}

impl fmt::Display for FileName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let start = self.start.format(TIME_FORMAT);
        write!(f, "{}-{}-{start}", self.table.name(), self.host)?;
        if self.sequence > 1 {
            write!(f, "_{}", self.sequence)?;
        }
        f.write_str(if self.gzipped { ".csv.gz" } else { ".csv" })
    }
}

pub fn is_host_character(c: char) -> bool {
    c.is_ascii_alphanumeric() || matches!(c, '.' | '_' | '-')
}

/// Whether `host` is safe as part of a file name and as a directory's whole name.
pub fn is_host_name(host: &str) -> bool {
    host.len() <= 200 && host.chars().all(is_host_character) && !host.chars().all(|c| c == '.')
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_host_may_hold_dashes_and_underscores() {
        let name = FileName::parse("mig-node_1-a-20260329T005959Z_12.csv.gz").unwrap();
        assert_eq!((name.table, name.host.as_str()), (Table::Mig, "node_1-a"));
        assert_eq!(name.start.to_rfc3339(), "2026-03-29T00:59:59+00:00");
        assert_eq!((name.sequence, name.gzipped), (12, true));
    }

    #[test]
    fn near_misses_are_not_ours() {
        for name in [
            "gpus-a-20260329T005959Z.csv.bak",
            "gpus-a-20260329T005959Z_1.csv",
            "gpus-a-20260329T005959Z_02.csv",
            "gpus--20260329T005959Z.csv",
            ".gpus-a-20260329T005959Z.csv",
            "notes-a-20260329T005959Z.csv",
            "gpus-a-2026329T005959Z.csv",
        ] {
            assert_eq!(FileName::parse(name), None, "{name}");
        }
    }
}
