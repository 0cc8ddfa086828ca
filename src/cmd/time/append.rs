//! A file that several runs add their reports to, perhaps at once.

use std::fs::File;
use std::io::{Read, Write};
use std::os::unix::fs::FileExt;
use std::path::Path;

use anyhow::{Result, bail};

use crate::analysis::run::report::RunReport;
use crate::cli::time::RunFormat;
use crate::render::time_csv;

const LONGEST_HEADER: u64 = 64 << 10;

/// Other runs wait for as long as it is open.
pub struct SharedReportFile {
    file: File,
    length: u64,
}

struct RunsHeader {
    columns: Vec<String>,
    has_crlf: bool,
}

impl SharedReportFile {
    pub fn open(path: &Path) -> Result<Self> {
        let file = File::options().read(true).append(true).create(true).open(path)?;
        // Some file systems have no locks. There, one write for each report has to do.
        let _ = file.lock();
        Ok(Self { length: file.metadata()?.len(), file })
    }

    /// Fails if a row could not be added, so that no run is started in vain. Gives a warning if
    /// a column may have been renamed, or if there is none for the CO2 that was asked for.
    pub fn check_header(self, has_co2: bool) -> Result<Option<String>> {
        let Some(header) = self.header()? else { return Ok(None) };
        let is_unknown = |column: &String| !time_csv::COLUMNS.contains(&column.as_str());
        let count = if header.columns.iter().any(is_unknown) { time_csv::FIRST_COLUMNS } else { 0 };
        let mut missing = time_csv::COLUMNS[..count].to_vec();
        missing.extend(has_co2.then_some("co2_kg"));
        missing.retain(|name| !header.columns.iter().any(|column| column == name));
        if missing.is_empty() {
            return Ok(None);
        }
        Ok(Some(format!("its header has no {}, so the row will not either", missing.join(", "))))
    }

    /// Fails if text or a line of JSON would spoil what the file holds.
    pub fn check_format(self, format: RunFormat) -> Result<()> {
        let start = self.start()?;
        let is_cut = self.length > LONGEST_HEADER;
        match held_format(&start, is_cut)? {
            None => Ok(()),
            Some(held) if held == format => Ok(()),
            Some(RunFormat::Csv) => bail!("it holds a CSV table; add to it with --format csv"),
            Some(RunFormat::Jsonl) => bail!("it holds lines of JSON; add to it with --json"),
            Some(RunFormat::Json) => bail!(
                "it holds one JSON document, which nothing can be added to; use --append from \
                 the first run on"
            ),
            Some(RunFormat::Text) => bail!("it holds text, not a line of JSON for each run"),
        }
    }

    fn start(&self) -> Result<Vec<u8>> {
        let mut start = Vec::new();
        (&self.file).take(LONGEST_HEADER).read_to_end(&mut start)?;
        Ok(start)
    }

    /// None if the file is empty, or has only a byte order mark or blank lines.
    fn header(&self) -> Result<Option<RunsHeader>> {
        let start = self.start()?;
        let columns = column_names(&start)?;
        if columns.is_empty() {
            return Ok(None);
        }
        let has = |name: &str| columns.iter().any(|column| column == name);
        if has("timestamp") && has("gpu_uuid") {
            bail!("it is one of the recorder's logs, not a table of runs");
        }
        if !time_csv::COLUMNS.into_iter().any(has) {
            bail!(
                "its first line is not the header of a table of runs: expected UTF-8 text with \
                 commas between names such as label,elapsed_time"
            );
        }
        let first_line = start.split(|&byte| byte == b'\n').next().unwrap_or_default();
        Ok(Some(RunsHeader { columns, has_crlf: first_line.ends_with(b"\r") }))
    }

    /// Under the header that is there, or under a new one.
    pub fn add_row(self, report: &RunReport) -> Result<()> {
        let Some(header) = self.header()? else { return self.add(time_csv::table(report)?) };
        let mut row = time_csv::row(report, &header.columns)?;
        if header.has_crlf {
            row.insert(row.len() - 1, b'\r');
        }
        self.add(row)
    }

    /// Adds all of `lines`, or none.
    pub fn add(mut self, mut lines: Vec<u8>) -> Result<()> {
        let mut last = [b'\n'];
        if self.length > 0 {
            self.file.read_exact_at(&mut last, self.length - 1)?;
        }
        if last != [b'\n'] {
            lines.insert(0, b'\n');
        }
        if let Err(error) = self.file.write_all(&lines) {
            let _ = self.file.set_len(self.length);
            return Err(error.into());
        }
        Ok(())
    }
}

fn column_names(start: &[u8]) -> Result<Vec<String>> {
    let mut reader = csv::Reader::from_reader(start);
    let name = |cell| String::from_utf8_lossy(cell).trim().to_lowercase().replace([' ', '-'], "_");
    Ok(reader.byte_headers()?.iter().map(name).collect())
}

/// Judged by the first line, and None if there is none. `is_cut` if the file goes on after `start`.
fn held_format(start: &[u8], is_cut: bool) -> Result<Option<RunFormat>> {
    let text = String::from_utf8_lossy(start);
    let text = text.trim_start_matches('\u{feff}').trim_start();
    let Some(first_line) = text.lines().next() else { return Ok(None) };
    if first_line.starts_with('{') {
        let is_whole = first_line.trim_end().ends_with('}') || is_cut && first_line == text;
        return Ok(Some(if is_whole { RunFormat::Jsonl } else { RunFormat::Json }));
    }
    let columns = column_names(start)?;
    let is_table = columns.iter().any(|column| time_csv::COLUMNS.contains(&column.as_str()));
    Ok(Some(if is_table && columns.len() > 1 { RunFormat::Csv } else { RunFormat::Text }))
}
