//! Reads logs with the csv crate alone, so that no test leans on gpulogd's own reader.

use std::io::Read;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::{fmt, fs};

use chrono::{DateTime, Utc};
use csv::StringRecord;
use flate2::read::MultiGzDecoder;

/// A row whose cells are found by column name.
#[derive(Clone)]
pub struct Row {
    header: Rc<StringRecord>,
    cells: StringRecord,
}

impl Row {
    pub fn parse_all(csv: &[u8]) -> Vec<Self> {
        let mut reader = csv::Reader::from_reader(csv);
        let header = Rc::new(reader.headers().unwrap().clone());
        let row = |cells: csv::Result<_>| Self { header: header.clone(), cells: cells.unwrap() };
        reader.records().map(row).collect()
    }

    pub fn columns(&self) -> impl Iterator<Item = (&str, &str)> {
        self.header.iter().zip(&self.cells)
    }

    #[track_caller]
    pub fn text(&self, column: &str) -> &str {
        let Some(position) = self.header.iter().position(|name| name == column) else {
            panic!("there is no column {column} in {self:?}");
        };
        &self.cells[position]
    }

    #[track_caller]
    pub fn is(&self, column: &str, value: impl ToString) -> bool {
        self.text(column) == value.to_string()
    }

    /// `None` for an empty cell.
    #[track_caller]
    pub fn number(&self, column: &str) -> Option<f64> {
        Some(self.text(column)).filter(|text| !text.is_empty()).map(|text| text.parse().unwrap())
    }

    /// A number that must be there.
    #[track_caller]
    pub fn known(&self, column: &str) -> f64 {
        let Some(number) = self.number(column) else { panic!("{column} is empty in {self:?}") };
        number
    }

    #[track_caller]
    pub fn time(&self, column: &str) -> DateTime<Utc> {
        self.text(column).parse().unwrap()
    }

    /// Asserts the exact text of each cell named.
    #[track_caller]
    pub fn expect(&self, cells: &[(&str, &str)]) {
        for (column, expected) in cells {
            assert_eq!(self.text(column), *expected, "{column} in {self:?}");
        }
    }

    #[track_caller]
    pub fn expect_empty(&self, columns: &[&str]) {
        self.expect(&columns.iter().map(|column| (*column, "")).collect::<Vec<_>>());
    }
}

impl fmt::Debug for Row {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut filled = self.columns().filter(|(_, cell)| !cell.is_empty());
        filled.try_for_each(|(column, cell)| write!(f, "{column}={cell:.200} "))
    }
}

/// Every row in a directory, in the order written.
#[derive(Debug, Default)]
pub struct Logs {
    pub gpus: Vec<Row>,
    pub processes: Vec<Row>,
    pub mig: Vec<Row>,
    pub activity: Vec<Row>,
    pub reservations: Vec<Row>,
    pub runs: Vec<Row>,
    pub hosts: Vec<Row>,
    pub events: Vec<Row>,
}

impl Logs {
    /// The data files, each table's in the order written.
    pub fn files(directory: &Path) -> Vec<PathBuf> {
        let entries = fs::read_dir(directory).into_iter().flatten().flatten();
        let mut names: Vec<_> = entries
            .filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_file()))
            .map(|entry| entry.file_name().to_string_lossy().into_owned())
            .filter(|name| !name.starts_with('.') && name.trim_end_matches(".gz").ends_with(".csv"))
            .collect();
        names.sort_by_key(|name| {
            let stem = name.trim_end_matches(".gz").trim_end_matches(".csv");
            let (stem, tie) = stem.rsplit_once("Z_").unwrap_or((stem.trim_end_matches('Z'), "1"));
            (stem.to_owned(), tie.parse::<u32>().ok())
        });
        names.iter().map(|name| directory.join(name)).collect()
    }

    pub fn files_of(table: &str, directory: &Path) -> Vec<PathBuf> {
        let mut files = Self::files(directory);
        files.retain(|file| file.file_name().unwrap().to_string_lossy().starts_with(table));
        files
    }

    /// A file's text, unpacked if need be; `None` if it has just been compressed or deleted.
    pub fn content(file: &Path) -> Option<Vec<u8>> {
        let bytes = fs::read(file).ok()?;
        if file.extension()? != "gz" {
            return Some(bytes);
        }
        let mut plain = Vec::new();
        MultiGzDecoder::new(&bytes[..]).read_to_end(&mut plain).expect("a whole gzip file");
        Some(plain)
    }

    /// For a recorder at work: a line that is still being written is left out.
    pub fn read(directory: &Path) -> Self {
        let mut logs = Self::default();
        for file in Self::files(directory) {
            let content = Self::content(&file).unwrap_or_default();
            let whole = content.iter().rposition(|&byte| byte == b'\n').map_or(0, |at| at + 1);
            let table = match file.file_name().unwrap().to_str().unwrap().split('-').next() {
                Some("gpus") => &mut logs.gpus,
                Some("processes") => &mut logs.processes,
                Some("mig") => &mut logs.mig,
                Some("activity") => &mut logs.activity,
                Some("reservations") => &mut logs.reservations,
                Some("runs") => &mut logs.runs,
                Some("hosts") => &mut logs.hosts,
                Some("events") => &mut logs.events,
                _ => continue,
            };
            table.extend(Row::parse_all(&content[..whole]));
        }
        logs
    }

    /// Also asserts what the format promises of every file.
    #[track_caller]
    pub fn read_finished(directory: &Path) -> Self {
        for file in Self::files(directory) {
            let text = String::from_utf8(Self::content(&file).unwrap()).expect("UTF-8");
            let (rows, file) = (Row::parse_all(text.as_bytes()).len(), file.display());
            assert!(rows > 0, "{file} has no rows");
            assert!(text.ends_with('\n'), "{file} ends in a partial row");
            assert_eq!(text.lines().count(), rows + 1, "one line is not one row in {file}");
            assert!(!text.chars().any(|c| c.is_control() && c != '\n'), "control code in {file}");
        }
        Self::read(directory)
    }

    pub fn of_gpu(&self, index: usize) -> Vec<Row> {
        self.gpus.iter().filter(|row| row.is("gpu_index", index)).cloned().collect()
    }

    pub fn of_process(&self, pid: u32) -> Vec<Row> {
        self.processes.iter().filter(|row| row.is("pid", pid)).cloned().collect()
    }

    /// The `processes` rows that join a `gpus` row.
    pub fn processes_at(&self, gpu: &Row) -> Vec<Row> {
        let joins =
            |row: &&Row| ["timestamp", "gpu_uuid"].iter().all(|key| row.is(key, gpu.text(key)));
        self.processes.iter().filter(joins).cloned().collect()
    }

    pub fn events_named(&self, name: &str) -> Vec<Row> {
        self.events.iter().filter(|row| row.is("event", name)).cloned().collect()
    }

    /// The last rows of each table, to explain a failure.
    pub fn tail(&self) -> String {
        let tables =
            [&self.gpus, &self.processes, &self.mig, &self.reservations, &self.runs, &self.events];
        let rows = tables.into_iter().flat_map(|rows| &rows[rows.len().saturating_sub(6)..]);
        rows.map(|row| format!("{row:?}\n")).collect()
    }
}
