//! Long commands, shortened to what tells them apart. The runs of a sweep differ only at the end.

use std::collections::{HashMap, HashSet};

use crate::report::totals::Line;
use crate::words::shortened;

const OMITTED: &str = "…";

/// A word, or one part of a path, with the space or slash that follows it.
#[derive(Clone, Copy)]
struct Piece<'a> {
    text: &'a str,
    /// The position of the flag whose value it is part of.
    flag: Option<usize>,
}

/// One user's commands that run the same program and script.
struct Family<'a> {
    first: &'a str,
    has_variants: bool,
    has_long_command: bool,
    /// The pieces that all of them have, each with its flag.
    common: HashSet<(&'a str, &'a str)>,
}

/// Leaves whole the families whose commands have at most `widest` characters.
pub fn shorten(lines: &[&Line], widest: usize) -> Vec<String> {
    let mut families: HashMap<(&str, [&str; 2]), Family<'_>> = HashMap::new();
    for line in lines {
        let (user, command) = (line.labels.user(), line.labels.command());
        let family =
            families.entry((user, program_and_script(command))).or_insert_with(|| Family {
                first: command,
                has_variants: false,
                has_long_command: false,
                common: labelled(&pieces(command)).collect(),
            });
        family.has_long_command |= command.chars().count() > widest;
        if command != family.first {
            family.has_variants = true;
            let own: HashSet<_> = labelled(&pieces(command)).collect();
            family.common.retain(|piece| own.contains(piece));
        }
    }
    let mut commands = Vec::with_capacity(lines.len());
    for line in lines {
        let (user, command) = (line.labels.user(), line.labels.command());
        let family = &families[&(user, program_and_script(command))];
        commands.push(if !family.has_long_command {
            command.to_owned()
        } else if family.has_variants {
            differing_part(command, family)
        } else {
            let words: Vec<_> = command.split(' ').map(file_name).collect();
            shortened(&words.join(" "), widest)
        });
    }
    commands
}

/// Without their directories. The script is the first argument that is no flag or flag's value.
fn program_and_script(command: &str) -> [&str; 2] {
    let mut words = command.split(' ').take(3);
    let program = words.next().unwrap_or_default();
    let script =
        words.take_while(|word| !word.starts_with("--")).find(|word| !word.starts_with('-'));
    [program, script.unwrap_or_default()].map(file_name)
}

fn file_name(word: &str) -> &str {
    match word.rsplit_once('/') {
        Some((_, name)) if word.starts_with('/') && !name.is_empty() => name,
        _ => word,
    }
}

fn pieces(command: &str) -> Vec<Piece<'_>> {
    let (mut pieces, mut flag) = (Vec::new(), None);
    for word in command.split_inclusive(' ') {
        let mut value = word;
        if word.starts_with("--") || word.starts_with('-') && word.trim_end().len() == 2 {
            let name = word.split_inclusive('=').next().unwrap_or(word);
            flag = Some(pieces.len());
            pieces.push(Piece { text: name, flag: None });
            value = &word[name.len()..];
        }
        if !value.is_empty() {
            pieces.extend(value.split_inclusive('/').map(|text| Piece { text, flag }));
            flag = None;
        }
    }
    pieces
}

/// With its flag, so that `--lr 1 --seed 2` differs from `--lr 2 --seed 1`.
fn labelled<'a>(pieces: &[Piece<'a>]) -> impl Iterator<Item = (&'a str, &'a str)> {
    pieces.iter().map(|piece| (piece.flag.map_or("", |at| pieces[at].text), piece.text.trim_end()))
}

fn differing_part(command: &str, family: &Family<'_>) -> String {
    let (pieces, names) = (pieces(command), program_and_script(command));
    let mut is_kept = vec![false; pieces.len()];
    for (position, piece) in labelled(&pieces).enumerate() {
        let is_name = names.iter().any(|name| name.rsplit('/').next() == Some(piece.1));
        if is_name || !family.common.contains(&piece) {
            is_kept[position] = true;
            is_kept[pieces[position].flag.unwrap_or(position)] = true;
        }
    }
    let mut text = String::new();
    for (position, piece) in pieces.iter().enumerate() {
        if is_kept[position] {
            text += piece.text;
        } else if is_kept.get(position + 1) != Some(&false) {
            // The last of those that are left out says whether a word or a path goes on.
            text += OMITTED;
            text.extend(piece.text.chars().last().filter(|last| [' ', '/', '='].contains(last)));
        }
    }
    text
}
