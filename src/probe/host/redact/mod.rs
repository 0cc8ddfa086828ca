//! Command lines for the log, with values that look like secrets masked.
//!
//! Each rule adds slices of the line to a list of secrets, and all that any rule found is masked.
//! No rule reads a byte more than a fixed number of times, so time is linear in the line's length.

mod flags;
mod logons;
mod names;
mod pairs;
mod programs;
mod shapes;
#[cfg(test)]
mod tests;
mod urls;
mod values;
mod words;

use std::str::FromStr;

use super::procfs::MOST_BYTES;
use model::text;
use words::Word;

const MASK: &str = "***";
/// How many levels of quotes within quotes are split into words.
const MOST_NESTING: usize = 6;
/// How much of a cut line's last word is hidden. What would mark it as a secret may be cut off.
const CUT_WORD_BYTES: usize = 256;

/// The `--command-line` setting.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum CommandLine {
    #[default]
    Redacted,
    Full,
    Off,
}

impl CommandLine {
    pub fn name(self) -> &'static str {
        match self {
            Self::Redacted => "redacted",
            Self::Full => "full",
            Self::Off => "off",
        }
    }

    /// Turns the NUL-separated bytes of `/proc/PID/cmdline` into a `command` cell.
    pub fn render(self, cmdline: &[u8]) -> String {
        let is_cut = cmdline.len() as u64 == MOST_BYTES;
        let cmdline = String::from_utf8_lossy(cmdline);
        let line = cmdline.trim_end_matches('\0');
        match self {
            Self::Off => String::new(),
            Self::Full => text::clean(&line.replace('\0', " ")),
            Self::Redacted => text::clean(&redact(line, is_cut).replace('\0', " ")),
        }
    }
}

impl FromStr for CommandLine {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        let mode =
            [Self::Redacted, Self::Full, Self::Off].into_iter().find(|mode| mode.name() == name);
        mode.ok_or_else(|| "expected redacted, full or off".to_owned())
    }
}

fn redact(line: &str, is_cut: bool) -> String {
    let mut secrets = Vec::new();
    let arguments: Vec<_> = line.split('\0').map(Word::argument).collect();
    search_words(&arguments, 0, &mut secrets);
    logons::find(line, &mut secrets);
    for argument in &arguments {
        urls::find(argument.text, &mut secrets);
        shapes::find(argument.text, &mut secrets);
    }
    if is_cut {
        let last_word = line.rsplit(['\0', ' ', '\n']).next().unwrap_or_default();
        let shown = words::head(last_word, last_word.len().saturating_sub(CUT_WORD_BYTES));
        secrets.push(&last_word[shown.len()..]);
    }
    mask(line, &secrets)
}

/// Searches a list of words, and then whatever each of them quotes.
fn search_words<'a>(words: &[Word<'a>], nesting: usize, secrets: &mut Vec<&'a str>) {
    flags::find(words, secrets);
    programs::find(words, secrets);
    for (position, word) in words.iter().enumerate() {
        let Some(quoted) = word.quoted else { continue };
        let is_script = match words[..position].last() {
            Some(previous) => words::is_script(previous.text, quoted),
            // A process that sets its own title has all of it in the first argument.
            None => nesting == 0 || words::is_script("", quoted),
        };
        pairs::find(quoted, is_script, secrets);
        if nesting < MOST_NESTING && quoted.contains([' ', '\t', '\n', '"', '\'']) {
            search_words(&words::split(quoted), nesting + 1, secrets);
        }
    }
}

/// `secrets` are slices of `line`, in any order. Those that overlap or touch get one mask.
fn mask(line: &str, secrets: &[&str]) -> String {
    let mut end_of_secret_at = vec![0; line.len()];
    for secret in secrets.iter().filter(|secret| !secret.is_empty()) {
        let start = secret.as_ptr().addr() - line.as_ptr().addr();
        end_of_secret_at[start] = end_of_secret_at[start].max(start + secret.len());
    }
    let mut shown = String::with_capacity(line.len());
    let (mut hidden_until, mut is_hiding) = (0, false);
    for (at, c) in line.char_indices() {
        hidden_until = hidden_until.max(end_of_secret_at[at]);
        if at >= hidden_until {
            shown.push(c);
        } else if !is_hiding {
            shown.push_str(MASK);
        }
        is_hiding = at < hidden_until;
    }
    shown
}
