//! `gpulogd events`.

mod follow;
mod listing;

use std::io::{self, BufWriter, Write};
use std::process::ExitCode;

use anyhow::Result;
use serde_json::json;

use self::listing::{Listing, in_order};
use super::logs::{self, remarks};
use super::{say, warn};
use crate::cli::events::{EventsArgs, EventsFormat};
use history::export::chunks::Chunk;
use model::json_line::json_row;
use model::rows::Table;
use model::text::escape_controls;

pub fn run(args: &EventsArgs) -> Result<ExitCode> {
    if args.follow {
        return follow::run(args);
    }
    let logs = logs::find(&args.logs)?;
    let chunks = listing::read(args, &logs)?;
    let mut remarks = remarks::idle_flags(&logs, &args.logs);
    remarks.extend(remarks::unmatched_values(&logs));
    if !logs.has_table(Table::Events) {
        remarks.push("these logs have no events table, which only gpulogd writes".to_owned());
    }
    let mut out = BufWriter::new(io::stdout().lock());
    if args.format == EventsFormat::Json {
        write_json(&chunks, &remarks::after_warnings(&logs, &remarks), &mut out)?;
    } else {
        Listing::new(args).write(&chunks, |_| true, &mut out)?;
    }
    remarks.iter().for_each(warn);
    if chunks.is_empty() && remarks.is_empty() {
        say("no events match");
    }
    logs::finish(&logs, &args.logs)
}

fn write_json(chunks: &[Chunk], warnings: &[String], out: &mut impl Write) -> Result<()> {
    write!(out, "{{\"rows\": [")?;
    for (number, event) in in_order(chunks).enumerate() {
        write!(out, "{}\n  {}", if number == 0 { "" } else { "," }, json_row(&event?))?;
    }
    let warnings: Vec<_> = warnings.iter().map(|warning| escape_controls(warning)).collect();
    writeln!(out, "],\n \"warnings\": {}}}", json!(warnings))?;
    Ok(out.flush()?)
}
