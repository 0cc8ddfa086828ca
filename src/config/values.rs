//! Reads one setting's text. Each error says what is accepted.

use std::net::{Ipv4Addr, SocketAddr};
use std::ops::RangeInclusive;
use std::time::Duration;

use model::calendar::{Calendar, DAY};
use model::event::Severity;
use model::file_name::is_host_name;
use model::units::{Bytes, parse_duration, parse_size, show_duration};

pub fn duration_in(range: RangeInclusive<Duration>) -> impl Fn(&str) -> Result<Duration, String> {
    move |text| match parse_duration(text)? {
        duration if range.contains(&duration) => Ok(duration),
        _ if *range.end() == Duration::MAX => {
            Err(format!("expected {} or more", show_duration(*range.start())))
        }
        _ => Err(format!(
            "expected {} to {}h",
            show_duration(*range.start()),
            range.end().as_secs() / 3600
        )),
    }
}

pub fn file_size(text: &str) -> Result<Bytes, String> {
    Some(parse_size(text)?)
        .filter(|size| size.0 >= 4096)
        .ok_or_else(|| "expected 4KiB or more".to_owned())
}

pub fn count(text: &str) -> Result<u64, String> {
    text.parse()
        .ok()
        .filter(|&count| count > 0)
        .ok_or_else(|| "expected a whole number from 1".to_owned())
}

pub fn switch(text: &str) -> Result<bool, String> {
    match text.to_ascii_lowercase().as_str() {
        "true" | "yes" | "on" | "1" => Ok(true),
        "false" | "no" | "off" | "0" => Ok(false),
        _ => Err("expected true or false, or on or off".to_owned()),
    }
}

pub fn rotation(text: &str) -> Result<Calendar, String> {
    let period = match text {
        "hourly" => Ok(DAY / 24),
        "daily" => Ok(DAY),
        _ if text.starts_with('@')
            || text.contains('*')
            || text.split_whitespace().count() >= 5 =>
        {
            return text.parse().map(Calendar::Cron);
        }
        _ => duration_in(Duration::from_millis(50)..=Duration::MAX)(text),
    };
    let expected =
        "expected hourly, daily, a duration such as 6h (50ms or more), or a cron expression";
    period.map(Calendar::Every).map_err(|_| expected.to_owned())
}

/// Other tools take `-` for standard output, and no one wants a directory of that name.
pub fn not_a_dash(log_dir: &str) -> Result<(), String> {
    match log_dir {
        "-" | "/dev/stdout" => {
            Err("expected a directory; for CSV on a pipe, run gpulogd --stdout gpus".into())
        }
        _ => Ok(()),
    }
}

pub fn host(text: &str) -> Result<String, String> {
    let expected = || "expected up to 200 letters, digits, '.', '_' and '-'".to_owned();
    is_host_name(text).then(|| text.to_owned()).ok_or_else(expected)
}

pub fn address(text: &str) -> Result<SocketAddr, String> {
    let port = text.strip_prefix("localhost:").unwrap_or(text).parse::<u16>();
    (port.map(|port| (Ipv4Addr::LOCALHOST, port).into()).or_else(|_| text.parse())).map_err(|_| {
        "expected a port (on loopback), or an address such as 0.0.0.0:9835 or [::]:9835".to_owned()
    })
}

pub fn total_size(text: &str) -> Result<Bytes, String> {
    Some(parse_size(text)?)
        .filter(|size| size.0 > 0)
        .ok_or_else(|| "expected a size above 0".to_owned())
}

pub fn severity(text: &str) -> Result<Severity, String> {
    clap::ValueEnum::from_str(text, true).map_err(|_| "expected info, warning or error".into())
}
