//! The names of log files: `<table>-<host>-<YYYYMMDDTHHMMSSZ>[_N].csv[.gz]`.

use std::fmt;

use chrono::{DateTime, NaiveDate, Utc};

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
        let (start, sequence) = match suffix.split_once('_') {
            Some((start, tie)) if tie.starts_with(['0', '+']) || tie == "1" => (start, None),
            Some((start, tie)) => (start, tie.parse().ok()),
            None => (suffix, Some(1)),
        };
        let parsed = Self {
            table: Table::ALL.into_iter().find(|t| t.name() == table)?,
            host: host.to_owned(),
            start: parse_time(start)?,
            sequence: sequence?,
            gzipped: plain.is_some(),
        };
        if is_host_name(host) { Some(parsed) } else { None }
    }

    pub fn with_gzip(&self, gzipped: bool) -> Self {
        Self { gzipped, ..self.clone() }
    }
}

/// Reads [`TIME_FORMAT`] by hand, since a large site's tree has millions of names.
fn parse_time(text: &str) -> Option<DateTime<Utc>> {
    let (date, time) = text.strip_suffix('Z')?.split_at_checked(8)?;
    let time = time.strip_prefix('T').filter(|time| time.len() == 6)?;
    let number = |digits: &str| {
        digits.bytes().try_fold(0, |sum, digit| Some(sum * 10 + char::from(digit).to_digit(10)?))
    };
    let (date, time) = (number(date)?, number(time)?);
    let day = NaiveDate::from_ymd_opt((date / 10_000) as i32, date / 100 % 100, date % 100)?;
    Some(day.and_hms_opt(time / 10_000, time / 100 % 100, time % 100)?.and_utc())
}

/// The host whose recorder's lock has this file name.
pub fn host_of_lock(name: &str) -> Option<&str> {
    name.strip_prefix(".gpulogd-")?.strip_suffix(".lock").filter(|host| is_host_name(host))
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
