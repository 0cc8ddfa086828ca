//! A message to each user about their own runs, in a file that is named after them.

use std::ffi::OsStr;
use std::fmt::Write as _;
use std::fs::{self, DirBuilder};
use std::io::{self, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::Path;

use anyhow::{Context, Result};

use super::entries::{UserEntries, by_user, entries};
use super::phrases::{self, listed};
use super::review::by_hours;
use super::text::Writer;
use crate::explain::{Explanation, FindingKind, hide_others};
use crate::output::cannot_write;
use crate::words::{counted, figure};
use model::event::Severity;
use model::zone::Zone;

/// Mail readers wrap longer lines.
const LINE_WIDTH: usize = 76;
const MOST_ENTRIES: usize = 12;
/// In bytes. Most file systems allow 255.
const LONGEST_NAME: usize = 200;
/// It ends every message, and so tells an earlier review's files from any others.
const SIGNATURE: &str = "\n-- \nWritten by gpulogd, from the logs of the GPUs.\n";

/// Writes them in `dir`, in place of an earlier review's.
pub fn letters(mut all: Explanation, zone: Zone, dir: &Path) -> Result<()> {
    hide_others(&mut all);
    let made = DirBuilder::new().recursive(true).mode(0o700).create(dir);
    made.and_then(|()| remove_earlier(dir)).with_context(|| cannot_write(dir))?;
    let [_, entries] = entries(&all);
    let mut users = by_user(entries, all.least_gpu_hours);
    users.retain(|user| !user.user.is_empty() && has_something_to_do(user));
    for (number, user) in users.iter().enumerate() {
        let path = dir.join(file_name(user.user, number));
        let mut text = Vec::new();
        letter(user, &all, Writer::new(&mut text, LINE_WIDTH, zone))?;
        replace(&path, dir, &text).with_context(|| cannot_write(&path))?;
    }
    Ok(())
}

/// No one needs mail about a neighbour, or about a hole in the logs.
fn has_something_to_do(user: &UserEntries) -> bool {
    let mut findings = user.entries.iter().flat_map(|entry| entry.findings());
    findings.any(|it| it.severity() > Severity::Info || it.kind() == FindingKind::Oversized)
}

fn letter(user: &UserEntries, all: &Explanation, mut to: Writer<impl Write>) -> io::Result<()> {
    writeln!(to.out, "Hello {},\n", user.name())?;
    let when =
        all.span.map(|span| format!(" from {} ({})", phrases::period(to.zone, span), to.zone));
    let count = user.entries.len() + user.small;
    let mut opening = format!(
        "A review of the GPUs{} has {} about your runs.",
        when.unwrap_or_default(),
        counted(count as u64, "finding")
    );
    if user.gpu_hours > 0.0 {
        let kinds = by_hours(&user.by_kind).into_iter();
        let kinds =
            kinds.map(|(kind, hours)| format!("{} ({})", phrases::kind(kind), figure(hours)));
        let (hours, kinds) = (figure(user.gpu_hours), listed(kinds.collect(), usize::MAX - 1));
        opening += &format!(" About {hours} GPU-hours could have been saved: {kinds}.");
    }
    to.paragraph(&opening, "", "")?;
    let shown = &user.entries[..user.entries.len().min(MOST_ENTRIES)];
    to.advice.expect(shown);
    for entry in shown {
        writeln!(to.out)?;
        to.entry(&entry.title_with_hours(), entry, "")?;
    }
    if count > shown.len() {
        writeln!(to.out, "\nAnd {} with fewer hours.", count - shown.len())?;
    }
    writeln!(
        to.out,
        "\nIf any of this was intended, or looks wrong, please tell the administrator."
    )?;
    to.out.write_all(SIGNATURE.as_bytes())
}

/// `USER.txt`, with `%2F` and the like for whatever could make it a path, a hidden file or a flag.
/// A name that is too long is cut, and told from others by `number`.
fn file_name(user: &str, number: usize) -> String {
    let mut name = String::new();
    for letter in user.chars() {
        if name.len() > LONGEST_NAME {
            return format!("{name}~{number}.txt");
        }
        let is_safe_inside = !name.is_empty() && ".-@$:+".contains(letter);
        if letter.is_alphanumeric() || letter == '_' || is_safe_inside {
            name.push(letter);
            continue;
        }
        for byte in letter.to_string().bytes() {
            let _ = write!(name, "%{byte:02X}");
        }
    }
    name + ".txt"
}

/// Otherwise someone with no finding this week would be sent last week's again.
fn remove_earlier(dir: &Path) -> io::Result<()> {
    const LARGEST_LETTER: u64 = 1 << 20;
    for entry in fs::read_dir(dir)? {
        let path = entry?.path();
        let may_be_one = path.extension() == Some(OsStr::new("txt"))
            && path.symlink_metadata().is_ok_and(|it| it.is_file() && it.len() < LARGEST_LETTER);
        if may_be_one && fs::read(&path).is_ok_and(|text| text.ends_with(SIGNATURE.as_bytes())) {
            fs::remove_file(path)?;
        }
    }
    Ok(())
}

/// Only its writer may read the new file. A link in its place is replaced, and never followed.
fn replace(path: &Path, dir: &Path, text: &[u8]) -> io::Result<()> {
    // tempfile's own message names a file that the user never asked for.
    let mut file = tempfile::NamedTempFile::new_in(dir).map_err(|error| error.kind())?;
    file.write_all(text)?;
    file.persist(path).map(drop).map_err(|failure| failure.error)
}
