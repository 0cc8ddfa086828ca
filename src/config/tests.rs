use clap::Parser;

use super::*;
use crate::cli::Cli;

fn resolve(
    file: impl AsRef<[u8]>,
    variables: &[(&str, &str)],
    flags: &[&str],
) -> Result<Config, String> {
    let config = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&config, file).unwrap();
    let cli = Cli::parse_from(
        [&["gpulogd", "--config", config.path().to_str().unwrap()], flags].concat(),
    );
    let variable = |name: &str| {
        variables.iter().find(|(known, _)| *known == name).map(|(_, value)| value.into())
    };
    Config::resolve(&cli.record, variable).map_err(|error| error.0)
}

#[test]
fn a_flag_beats_a_variable_which_beats_the_file() {
    let file =
        "interval = 3\ncount = 3\nhost = 'file'\nkeep = '7d'\nlog_dir = '/logs/{host}/{host}'";
    let variables =
        [("GPULOGD_COUNT", "2"), ("GPULOGD_HOST", "variable"), ("LOGS_DIRECTORY", "/no")];
    let config = resolve(file, &variables, &["--host", "flag", "--keep", "off"]).unwrap();
    assert_eq!((config.rows, config.count), (Calendar::Every(SECOND * 3), Some(2)));
    assert_eq!((config.log_dir, config.store.retention.keep), ("/logs/flag/flag".into(), None));
}

#[test]
fn an_interval_from_a_higher_layer_beats_a_schedule() {
    let file = "schedule = '0 * * * *'\ninterval = 5";
    assert!(matches!(resolve(file, &[], &[]).unwrap().rows, Calendar::Cron(_)));
    assert_eq!(resolve(file, &[], &["--interval", "1"]).unwrap().rows, Calendar::Every(SECOND));
}

#[test]
fn a_file_from_windows_reads_the_same() {
    let expected = resolve("gpus = '0,1'\ninterval = '60s'\n", &[], &[]).unwrap().describe();
    let text = "\u{feff}gpus = [0, 1]\r\ninterval = 60\r\n";
    let utf16: Vec<_> = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
    for file in [text.as_bytes(), &utf16] {
        assert_eq!(resolve(file, &[], &[]).unwrap().describe(), expected);
    }
}

#[test]
fn errors_name_the_value_its_origin_and_what_is_accepted() {
    let error = resolve("", &[("GPULOGD_INTERVAL", "1ms")], &[]).unwrap_err();
    assert_eq!(error, "invalid value '1ms' for GPULOGD_INTERVAL: expected 50ms to 24h");
    for file in
        ["\n\nintervall = 1", "\n\ninterval = 'soon'", "\n\ninterval = 60s", "\n\n[interval]"]
    {
        let error = resolve(file, &[], &[]).unwrap_err();
        assert!(error.contains("line 3") && error.contains("expected"), "{error}");
    }
}

#[test]
fn the_shipped_file_loads_and_shows_every_setting() {
    let shipped = include_str!("../../config/gpulogd.toml");
    let config = resolve(shipped, &[], &[]).unwrap();
    assert!(config.store.retention.max_total_size.is_some(), "the service must not fill the disk");
    // A commented-out setting has no space after its `#`.
    let uncommented = shipped
        .lines()
        .map(|line| line.strip_prefix('#').filter(|rest| !rest.starts_with(' ')).unwrap_or(line));
    let all: Vec<_> = uncommented.collect();
    resolve(all.join("\n"), &[], &[]).unwrap();
    for setting in SETTINGS {
        assert!(
            all.iter().any(|line| line.starts_with(&format!("{} = ", setting.key))),
            "{}",
            setting.key
        );
    }
}
