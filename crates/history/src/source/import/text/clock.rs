//! Turns the times that a log gives into instants.

use chrono::{DateTime, MappedLocalTime, NaiveDateTime, NaiveTime, TimeDelta, Utc};

use crate::source::import::cell::spelling::Spelling;
use crate::source::import::cell::time::{self, Stamp};
use crate::source::import::series::observation::{LineTime, TimeSource};
use model::zone::Zone;

/// In a line that holds a date and its caption.
const MOST_WORDS: usize = 16;

pub struct LineClock {
    pub zone: Zone,
    /// Counts the headers and date lines so far.
    pub block: u32,
    previous: Option<DateTime<Utc>>,
    /// From the last line that gave one, for the lines that do not.
    latest: Option<LineTime>,
    /// Set by a line with only a date, as from `date /T`, and moved on by lines with only a time.
    calendar: Option<NaiveDateTime>,
}

impl LineClock {
    pub fn new(zone: Zone) -> Self {
        Self { zone, block: 0, previous: None, latest: None, calendar: None }
    }

    pub fn start_block(&mut self) {
        self.block = self.block.wrapping_add(1);
    }

    pub fn remember(&mut self, time: Option<LineTime>) {
        self.latest = time.or(self.latest);
    }

    pub fn inherited(&self) -> Option<LineTime> {
        Some(LineTime { source: TimeSource::Inherited, ..self.latest? })
    }

    /// Takes a line that holds only a time, as `date` in a loop writes them.
    pub fn take_date_line(&mut self, line: &str, spelling: &mut Spelling) -> bool {
        let Some(stamp) = date_in(line, spelling) else { return false };
        if tells_of_start_or_end(line) {
            return true;
        }
        let stamp = match (stamp, self.calendar) {
            (Stamp::Day(day), _) => {
                self.calendar = Some(day.and_time(NaiveTime::MIN));
                return true;
            }
            (Stamp::TimeOfDay(time), Some(previous)) => {
                let clock = next_after(previous, time);
                self.calendar = Some(clock);
                Stamp::Zoneless(clock)
            }
            _ => stamp,
        };
        let Some(time) = self.time(stamp, self.zone) else { return false };
        self.latest = Some(time);
        self.start_block();
        true
    }

    /// A bare number counts as seconds since some start.
    pub fn time(&mut self, stamp: Stamp, zone: Zone) -> Option<LineTime> {
        let (instant, dated) = match stamp {
            Stamp::Exact(instant) => (instant, true),
            Stamp::Zoneless(clock) => (self.in_zone(clock, zone), true),
            Stamp::TimeOfDay(time) => {
                let previous = self.previous.unwrap_or(DateTime::UNIX_EPOCH);
                (next_after(previous.naive_utc(), time).and_utc(), false)
            }
            Stamp::Number(seconds) => {
                (DateTime::from_timestamp_micros((seconds * 1e6).round() as i64)?, false)
            }
            Stamp::Day(_) => return None,
        };
        self.previous = Some(instant);
        Some(LineTime { instant, dated, source: TimeSource::Stated })
    }

    /// In the hour that autumn repeats, the reading nearer to the line before.
    fn in_zone(&self, clock: NaiveDateTime, zone: Zone) -> DateTime<Utc> {
        match (zone.instants(clock), self.previous) {
            (MappedLocalTime::Single(instant), _) => instant,
            (MappedLocalTime::Ambiguous(first, second), Some(previous))
                if (second - previous).abs() <= (first - previous).abs() =>
            {
                second
            }
            _ => zone.first_instant(clock),
        }
    }
}

/// `time` on the day of `previous`, or on the next if midnight has passed.
fn next_after(previous: NaiveDateTime, time: NaiveTime) -> NaiveDateTime {
    let clock = previous.date().and_time(time);
    let past_midnight = previous - clock > TimeDelta::hours(12);
    clock + TimeDelta::days(past_midnight.into())
}

/// The time on a line of its own, or the whole date in a caption such as `=== Checked at … ===`.
fn date_in(line: &str, spelling: &mut Spelling) -> Option<Stamp> {
    // A time before the frame of nvidia-smi's table is some logger's, and may lack the year.
    if line.contains("+---") {
        return None;
    }
    let text = line.trim_matches(|c| " \t,;\"#".contains(c));
    match time::read(text, &mut spelling.date_order) {
        Some(Stamp::Number(_)) => return None,
        Some(stamp) => return Some(stamp),
        None => {}
    }
    if !text.contains(':') {
        return None;
    }
    // nvidia-smi's own date may follow any prefix, such as a container's own time.
    let mut last_five: Vec<_> = text.split_whitespace().rev().take(5).collect();
    last_five.reverse();
    if let Ok(clock) = NaiveDateTime::parse_from_str(&last_five.join(" "), "%a %b %e %T %Y") {
        return Some(Stamp::Zoneless(clock));
    }
    let words: Vec<_> = text.split_whitespace().take(MOST_WORDS + 1).collect();
    if words.len() > MOST_WORDS {
        return None;
    }
    let is_heading = line.starts_with(['=', '-', '*', '#']);
    for start in 0..words.len() {
        for end in (start + 1..=words.len()).rev() {
            // With a number outside the date, any other line may be a row.
            let mut caption = words[..start].iter().chain(&words[end..]);
            if !is_heading && caption.any(|word| word.contains(|c: char| c.is_ascii_digit())) {
                continue;
            }
            // Trying it must not sway how the file's other dates are read.
            let date = words[start..end].join(" ");
            let stamp = time::read(&date, &mut spelling.date_order.clone());
            if let Some(Stamp::Exact(_) | Stamp::Zoneless(_)) = stamp {
                return time::read(&date, &mut spelling.date_order);
            }
        }
    }
    None
}

/// Such a date is the log's, and not that of the rows below it.
fn tells_of_start_or_end(line: &str) -> bool {
    const WORDS: [&str; 8] =
        ["start", "started", "starting", "stop", "stopped", "end", "ended", "finished"];
    let mut words = line.split(|c: char| !c.is_alphabetic());
    words.any(|word| WORDS.iter().any(|known| word.eq_ignore_ascii_case(known)))
}
