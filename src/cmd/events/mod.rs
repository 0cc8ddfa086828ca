//! `gpulogd events`.

mod follow;
mod listing;

use std::io::{self, BufWriter, Write};
use std::process::ExitCode;

use anyhow::Result;
use serde_json::json;

use self::listing::{EachEvent, Listing};
use super::logs::{self, remarks};
use super::{say, warn};
use crate::cli::events::{EventsArgs, EventsFormat};
use model::json_line::json_row;
use model::rows::{EventRow, Table};
use model::text::escape_controls;

pub fn run(args: &EventsArgs) -> Result<ExitCode> {
    if args.follow {
        return follow::run(args);
    }
    let mut logs = logs::find(&args.logs)?;
    logs::follow_processes(&mut logs, false)?;
    let listing = Listing::new(args, logs.zone());
    let add = |event: &EventRow| listing.add(event);
    logs::fold(&logs, || EachEvent::new(&add))?.finish()?;

    let mut remarks = remarks::idle_flags(&logs, &args.logs);
    remarks.extend(remarks::unmatched_values(&logs));
    if !logs::has_table(&logs, Table::Events) {
        remarks.push("these logs have no events table, which only gpulogd writes".to_owned());
    }
    let mut out = BufWriter::new(io::stdout().lock());
    let count = if args.format == EventsFormat::Json {
        let of_files = logs.warnings().into_iter().map(|warning| warning.to_string());
        write_json(&listing, &of_files.chain(remarks.clone()).collect::<Vec<_>>(), &mut out)?
    } else {
        listing.write_lines(&mut out)?
    };
    out.flush()?;
    remarks.iter().for_each(warn);
    if count == 0 && remarks.is_empty() {
        say("no events match");
    }
    logs::finish(&logs, &args.logs)
}

/// Returns how many events there were.
fn write_json(listing: &Listing, warnings: &[String], out: &mut impl Write) -> Result<usize> {
    write!(out, "{{\"rows\": [")?;
    let mut separator = "";
    let count = listing.take_each(|event| {
        write!(out, "{separator}\n  {}", json_row(event))?;
        separator = ",";
        Ok(())
    })?;
    let warnings: Vec<_> = warnings.iter().map(|warning| escape_controls(warning)).collect();
    writeln!(out, "],\n \"warnings\": {}}}", json!(warnings))?;
    Ok(count)
}
