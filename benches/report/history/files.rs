//! One host's files, a day each.

use std::collections::HashMap;
use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use chrono::{DateTime, SubsecRound, Utc};
use flate2::Compression;
use flate2::write::GzEncoder;
use model::csv_line;
use model::file_name::FileName;
use model::rows::{Row, Table};

struct Day {
    name: FileName,
    last: DateTime<Utc>,
    text: Vec<u8>,
}

pub struct Files {
    dir: PathBuf,
    host: String,
    gzipped: bool,
    open: HashMap<Table, Day>,
}

impl Files {
    pub fn new(dir: &Path, host: &str, gzipped: bool) -> Self {
        Self { dir: dir.into(), host: host.into(), gzipped, open: HashMap::new() }
    }

    pub fn push<R: Row>(&mut self, at: Option<DateTime<Utc>>, row: &R) -> Result<()> {
        let at = at.context("a row without a time")?;
        if self.open.get(&R::TABLE).is_some_and(|day| day.last.date_naive() != at.date_naive()) {
            self.save(R::TABLE)?;
        }
        let day = self.open.entry(R::TABLE).or_insert_with(|| Day {
            name: FileName {
                table: R::TABLE,
                host: self.host.clone(),
                start: at.trunc_subsecs(0),
                sequence: 1,
                gzipped: self.gzipped,
            },
            last: at,
            text: csv_line::header::<R>().into(),
        });
        day.last = at;
        csv_line::push_row(&mut day.text, row);
        Ok(())
    }

    pub fn close(mut self) -> Result<()> {
        Table::ALL.into_iter().try_for_each(|table| self.save(table))
    }

    fn save(&mut self, table: Table) -> Result<()> {
        let Some(day) = self.open.remove(&table) else { return Ok(()) };
        let mut file = File::create(self.dir.join(day.name.to_string()))?;
        if self.gzipped {
            let mut packer = GzEncoder::new(&file, Compression::default());
            packer.write_all(&day.text)?;
            packer.finish()?;
        } else {
            file.write_all(&day.text)?;
        }
        Ok(file.set_modified(day.last.into())?)
    }
}
