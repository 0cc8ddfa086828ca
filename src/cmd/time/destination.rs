//! Where the report goes, and in what form. A file is tried before the run, and changed only after it.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::append::SharedReportFile;
use crate::analysis::run::report::RunReport;
use crate::cli::time::{RunFormat, TimeArgs};
use crate::cmd::{format, warn};
use crate::render;
use history::output::format_named_by;

pub struct Destination {
    format: RunFormat,
    sink: ReportSink,
}

enum ReportSink {
    Stdout,
    Stderr,
    /// A device, a pipe or a name such as `/dev/stdout`, behind which lies output that must stay.
    Stream {
        file: File,
        path: PathBuf,
    },
    /// `is_new` holds until the report is written, so that a failed start leaves no file.
    Replace {
        path: PathBuf,
        is_new: bool,
    },
    Append(PathBuf),
}

impl Destination {
    pub fn open(args: &TimeArgs) -> Result<Self> {
        let format = choose_format(args)?;
        let sink = match args.output.as_deref() {
            None if format == RunFormat::Text => ReportSink::Stderr,
            Some(path) if path != "-" => {
                open_file(path, format, args).with_context(|| unwritable(path))?
            }
            _ => ReportSink::Stdout,
        };
        Ok(Self { format, sink })
    }

    pub fn write(mut self, report: &RunReport) -> Result<()> {
        let bytes = match self.format {
            RunFormat::Text => format(false, report, render::time::text)?.into_bytes(),
            RunFormat::Json => format(true, report, render::time::text)?.into_bytes(),
            RunFormat::Jsonl => (serde_json::to_string(report)? + "\n").into_bytes(),
            RunFormat::Csv => render::time_csv::table(report)?,
        };
        let (written, path) = match &mut self.sink {
            ReportSink::Stdout => return print(io::stdout(), &bytes),
            ReportSink::Stderr => return print(io::stderr(), &bytes),
            ReportSink::Stream { file, path } => {
                (file.write_all(bytes.trim_ascii_start()).map_err(Into::into), path)
            }
            ReportSink::Replace { path, is_new } => {
                *is_new = false;
                (fs::write(&path, bytes.trim_ascii_start()).map_err(Into::into), path)
            }
            ReportSink::Append(path) => {
                let added = SharedReportFile::open(path).and_then(|file| match self.format {
                    RunFormat::Csv => file.add_row(report),
                    _ => file.add(bytes.clone()),
                });
                (added, path)
            }
        };
        if written.is_err() {
            // The run cannot be repeated for free, so its report is not lost with the disk.
            let _ = io::stderr().write_all(&bytes);
        }
        written.with_context(|| unwritable(path))
    }
}

impl Drop for Destination {
    fn drop(&mut self) {
        if let ReportSink::Replace { path, is_new: true } = &self.sink {
            let _ = fs::remove_file(path);
        }
    }
}

fn choose_format(args: &TimeArgs) -> Result<RunFormat> {
    use RunFormat::{Csv, Json, Jsonl, Text};
    let named = [("csv", Csv), ("json", Json), ("jsonl", Jsonl), ("ndjson", Jsonl)];
    let format = match args.format {
        _ if args.json => Json,
        Some(format) => format,
        None => format_named_by(args.output.as_deref(), Text, &named)?,
    };
    // Few programs read several objects from one file, unless each is a line.
    Ok(if format == Json && args.append { Jsonl } else { format })
}

fn open_file(path: &Path, format: RunFormat, args: &TimeArgs) -> Result<ReportSink> {
    let is_new = path.symlink_metadata().is_err();
    let file = File::options().append(true).create(true).open(path)?;
    let is_stream = path.starts_with("/proc")
        || path.starts_with("/dev/fd")
        || path.parent() == Some("/dev".as_ref())
        || !file.metadata()?.is_file();
    let path = path.to_owned();
    if is_stream {
        return Ok(ReportSink::Stream { file, path });
    }
    // A file is opened by name again after the run, since the command may have replaced it.
    if !args.append {
        return Ok(ReportSink::Replace { path, is_new });
    }
    let shared = SharedReportFile::open(&path)?;
    if format != RunFormat::Csv {
        shared.check_format(format)?;
    } else if let Some(warning) = shared.check_header(args.co2_per_kwh.is_some())? {
        warn(format!("{}: {warning}", path.display()));
    }
    Ok(ReportSink::Append(path))
}

fn print(mut stream: impl Write, bytes: &[u8]) -> Result<()> {
    match stream.write_all(bytes) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(()),
    }
}

fn unwritable(path: &Path) -> String {
    format!("cannot write the report to {} (choose another file with -o)", path.display())
}
