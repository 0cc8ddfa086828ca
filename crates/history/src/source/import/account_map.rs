//! The file of `--account-map`: a table of users and their accounts.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use anyhow::{Result, bail};

use super::text::cells::{LineCells, Separator};
use super::text::encoding::EncodingClues;
use crate::frames::AccountMap;
use crate::source::open;
use model::UsageError;
use model::block::Name;
use model::text::{clean, strip_formula_guard};

/// Headings, best first, in lower case and without anything but letters.
const USER_HEADINGS: [&str; 5] = ["user", "username", "login", "owner", "users"];
const ACCOUNT_HEADINGS: [&str; 5] = ["account", "accountname", "accounts", "project", "group"];
/// A title and notes may stand above the header.
const MOST_LINES_ABOVE: usize = 20;
const MOST_MIB: u64 = 16;

const EXPECTED: &str = "expected the header user,account and then a line for each user";

struct MapLayout {
    cells: LineCells,
    user: usize,
    account: usize,
    /// The header's, if there is one.
    width: usize,
    /// How many lines come before the first user's.
    lines_above: usize,
}

pub fn account_map(path: &Path) -> Result<AccountMap> {
    let mut bytes = Vec::new();
    let text = File::open(path).and_then(open::text);
    text.and_then(|text| text.take((MOST_MIB << 20) + 1).read_to_end(&mut bytes))
        .map_err(|error| open::cannot_read(path, &error))?;
    let refusal = |why| UsageError(format!("cannot use --account-map {}: {why}", path.display()));
    if bytes.len() as u64 > MOST_MIB << 20 {
        bail!(refusal(format!("it is over {MOST_MIB} MiB, too large for a list of users")));
    }
    Ok(parse(&bytes).map_err(refusal)?)
}

/// The error names the line and the remedy.
fn parse(bytes: &[u8]) -> Result<AccountMap, String> {
    if bytes.contains(&0) {
        return Err("it is not text: save it as CSV".to_owned());
    }
    let mut clues = EncodingClues::default();
    bytes.split(|byte| *byte == b'\n').for_each(|line| clues.add(line));
    let text = clues.guess().decode(bytes).0.replace("\r\n", "\n").replace('\u{a0}', " ");
    let lines: Vec<_> = text.split(['\n', '\r']).map(|line| line.trim_matches('\x1a')).collect();
    let mut layout = with_header(&lines).or_else(|| without_header(&lines)).ok_or(EXPECTED)?;
    let mut map = AccountMap::default();
    for (number, line) in (1..).zip(&lines).skip(layout.lines_above) {
        let entry = layout.read(line).map_err(|why| format!("line {number}: {why}"))?;
        let Some((user, account)) = entry else { continue };
        if let Some(other) = map.get(&user)
            && *other != account
        {
            return Err(format!(
                "line {number}: {user} is in both {other} and {account}: keep one line for each user"
            ));
        }
        map.insert(user, account);
    }
    if map.is_empty() {
        return Err(format!("it gives no user an account: {EXPECTED}"));
    }
    Ok(map)
}

impl MapLayout {
    /// `None` for a line that gives no one an account.
    fn read(&mut self, line: &str) -> Result<Option<(Name, Name)>, String> {
        if is_skipped(line) {
            return Ok(None);
        }
        self.cells.cut(line)?;
        let cells = &self.cells;
        if cells.iter().all(str::is_empty) || columns(cells) == Some((self.user, self.account)) {
            return Ok(None);
        }
        let is_too_wide = cells.iter().skip(self.width).any(|cell| !cell.is_empty());
        let cell = |index| clean(strip_formula_guard(cells.iter().nth(index).unwrap_or("").trim()));
        if is_too_wide || cells.len() <= self.user.max(self.account) || cell(self.user).is_empty() {
            return Err(format!("\"{}\" is not one user and one account: {EXPECTED}", clean(line)));
        }
        if cell(self.account).is_empty() {
            return Ok(None);
        }
        Ok(Some((cell(self.user).into(), cell(self.account).into())))
    }
}

fn is_skipped(line: &str) -> bool {
    line.trim().is_empty() || line.trim_start().starts_with('#')
}

fn with_header(lines: &[&str]) -> Option<MapLayout> {
    for (lines_above, line) in (1..).zip(lines.iter().take(MOST_LINES_ABOVE)) {
        for separator in Separator::ALL {
            let mut cells = LineCells::new(separator);
            // A title may well have both words in it.
            let is_a_sentence =
                separator == Separator::Blanks && line.split_whitespace().count() > 2;
            if !is_a_sentence
                && cells.cut(line).is_ok()
                && let Some((user, account)) = columns(&cells)
            {
                return Some(MapLayout { width: cells.len(), cells, user, account, lines_above });
            }
        }
    }
    None
}

/// Two columns: the user, then the account.
fn without_header(lines: &[&str]) -> Option<MapLayout> {
    let first = lines.iter().find(|line| !is_skipped(line))?;
    for separator in Separator::ALL {
        let mut cells = LineCells::new(separator);
        if cells.cut(first).is_ok() && cells.len() >= 2 {
            return Some(MapLayout { cells, user: 0, account: 1, width: 2, lines_above: 0 });
        }
    }
    None
}

/// Those of the user and the account, if the cells are a header.
fn columns(cells: &LineCells) -> Option<(usize, usize)> {
    let letters = |cell: &str| cell.to_lowercase().replace(|c: char| !c.is_alphanumeric(), "");
    let names: Vec<_> = cells.iter().map(letters).collect();
    let find = |headings: [&str; 5]| {
        headings.iter().find_map(|heading| names.iter().position(|name| name == heading))
    };
    Some((find(USER_HEADINGS)?, find(ACCOUNT_HEADINGS)?))
}
