//! Sizes and durations, as the code holds them and as people type them.

use std::time::Duration;

use serde::{Deserialize, Serialize};

pub const BYTES_PER_MIB: u64 = 1 << 20;

/// Long enough for any setting, and short enough that no date arithmetic overflows.
const LONGEST: Duration = Duration::from_secs(100 * 366 * 86_400);

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Bytes(pub u64);

impl Bytes {
    pub const fn from_mib(mib: u64) -> Self {
        Self(mib * BYTES_PER_MIB)
    }

    pub fn saturating_add(self, other: Self) -> Self {
        Self(self.0.saturating_add(other.0))
    }

    pub fn checked_sub(self, other: Self) -> Option<Self> {
        self.0.checked_sub(other.0).map(Self)
    }

    pub fn mib(self) -> f64 {
        self.0 as f64 / BYTES_PER_MIB as f64
    }
}

impl std::iter::Sum for Bytes {
    fn sum<I: Iterator<Item = Self>>(sizes: I) -> Self {
        sizes.fold(Self(0), Self::saturating_add)
    }
}

impl std::fmt::Display for Bytes {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        bytesize::ByteSize(self.0).display().iec().fmt(f)
    }
}

/// Reads `100ms`, `1h30m`, `7d` or a bare number of seconds. The error says what is accepted.
pub fn parse_duration(text: &str) -> Result<Duration, String> {
    let text = text.trim();
    let duration = match text.parse::<f64>() {
        Ok(seconds) => Duration::try_from_secs_f64(seconds).ok(),
        Err(_) => humantime::parse_duration(text).ok(),
    };
    duration.filter(|d| *d <= LONGEST).ok_or_else(|| {
        "expected a duration such as 100ms, 60s, 5m, 1h30m, 7d or a number of seconds, \
         up to 100 years"
            .to_owned()
    })
}

/// Reads `128MiB`, `5GB` or a bare number of bytes. The error says what is accepted.
pub fn parse_size(text: &str) -> Result<Bytes, String> {
    let size = text.trim().parse::<bytesize::ByteSize>();
    size.map(|size| Bytes(size.0)).map_err(|_| "expected a size such as 128MiB or 5GB".to_owned())
}

/// A duration for people: to the millisecond under a minute, to the second above.
pub fn show_duration(duration: Duration) -> String {
    let (days, seconds) = (duration.as_secs() / 86_400, duration.as_secs() % 86_400);
    if duration < Duration::from_secs(1) {
        return format!("{}ms", duration.as_millis());
    }
    if duration < Duration::from_secs(60) {
        return format!("{}s", duration.as_millis() as f64 / 1000.0);
    }
    let parts = [(days, 'd'), (seconds / 3600, 'h'), (seconds / 60 % 60, 'm'), (seconds % 60, 's')];
    let shown = parts.iter().filter(|(count, _)| *count > 0);
    shown.map(|(count, unit)| format!("{count}{unit}")).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn durations_read_and_show_alike() {
        for text in ["100ms", "2.5s", "1m", "1h30m", "90d"] {
            assert_eq!(show_duration(parse_duration(text).unwrap()), text);
        }
        assert_eq!(parse_duration("0.5"), Ok(Duration::from_millis(500)));
        for bad in ["", "-1", "nan", "inf", "1e30", "soon", "9999999999y"] {
            assert!(parse_duration(bad).is_err(), "{bad}");
        }
    }

    #[test]
    fn sizes_are_binary_or_decimal() {
        assert_eq!(parse_size("128MiB"), Ok(Bytes::from_mib(128)));
        assert_eq!(parse_size("5GB"), Ok(Bytes(5_000_000_000)));
        assert!(parse_size("-1").is_err());
    }
}
