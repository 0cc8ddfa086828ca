//! The manual's reference tables are made from the code's. `UPDATE_DOCS=1 cargo test manual`
//! rewrites them.

use std::fs;
use std::path::Path;

use gpulogd::cli::settings::SETTINGS;
use model::column::ColumnSpec;
use model::column::Kind;
use model::event::{EventKind, xid_catalog};
use model::rows::Table;

fn table<const N: usize>(header: [&str; N], rows: impl Iterator<Item = [String; N]>) -> String {
    let line = |cells: [String; N]| {
        format!("| {} |\n", cells.map(|cell| cell.replace('|', "\\|")).join(" | "))
    };
    line(header.map(String::from)) + &"|---".repeat(N) + "|\n" + &rows.map(line).collect::<String>()
}

fn columns(of: Table) -> String {
    let rows = of.columns().iter().map(|&ColumnSpec { name, kind, help, .. }| {
        let kind = match kind {
            Kind::Time => "time",
            Kind::Integer => "integer",
            Kind::Decimal => "decimal",
            Kind::Text | Kind::FreeText => "text",
        };
        [format!("`{name}`"), kind.to_owned(), help.to_owned()]
    });
    table(["Column", "Type", "Meaning"], rows)
}

/// Each table stands between its marker and the next blank line.
fn check(page: &str, tables: &[(&str, String)]) {
    let path = format!("{}/docs/{page}", env!("CARGO_MANIFEST_DIR"));
    let written = fs::read_to_string(&path).unwrap();
    let mut current = written.clone();
    for (name, table) in tables {
        let marker = format!("<!-- generated: {name} -->\n\n");
        let start = current.find(&marker).expect(&marker) + marker.len();
        let end = current[start..].find("\n\n").map_or(current.len(), |length| start + length + 1);
        current.replace_range(start..end, table);
    }
    if std::env::var_os("UPDATE_DOCS").is_some() {
        fs::write(&path, &current).unwrap();
    }
    assert!(written == current, "docs/{page} is out of date: UPDATE_DOCS=1 cargo test manual");
}

#[test]
fn the_log_format_is_that_of_the_column_tables() {
    let events = EventKind::ALL.iter().map(|event| {
        [
            format!("`{}`", event.name()),
            event.usual_severity().name().to_owned(),
            event.help().to_owned(),
        ]
    });
    let mut tables = Table::ALL.map(|table| (table.name(), columns(table))).to_vec();
    tables.push(("event names", table(["Event", "Severity", "Meaning"], events)));
    check("log-format.md", &tables);
}

#[test]
fn the_xids_are_those_of_the_catalog() {
    let mut groups: Vec<(_, Vec<String>)> = Vec::new();
    for number in 0..1000 {
        let Some(meaning) = xid_catalog::look_up(number) else { continue };
        match groups.iter_mut().find(|(known, _)| *known == meaning) {
            Some((_, numbers)) => numbers.push(number.to_string()),
            None => groups.push((meaning, vec![number.to_string()])),
        }
    }
    let rows = groups.iter().map(|(meaning, numbers)| {
        let (severity, advice) = (meaning.severity().name(), meaning.action.advice());
        let origin = format!("{:?}", meaning.origin).to_lowercase();
        [&numbers.join(", "), severity, &origin, meaning.summary, advice].map(String::from)
    });
    check("xids.md", &[("xids", table(["Xid", "Severity", "Cause", "Meaning", "Action"], rows))]);
}

#[test]
fn the_settings_are_those_of_the_command_line() {
    let rows = SETTINGS.iter().map(|setting| {
        [format!("`{}`", setting.flag()), setting.default.to_owned(), setting.help.to_owned()]
    });
    check("recording.md", &[("settings", table(["Flag", "Default", "Meaning"], rows))]);
}

#[test]
fn every_link_leads_to_a_file_and_a_heading() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let docs = fs::read_dir(root.join("docs")).unwrap().map(|entry| entry.unwrap().path());
    let pages = docs.chain(["README.md", "CONTRIBUTING.md"].map(|name| root.join(name)));
    for page in pages.filter(|path| path.is_file()) {
        let text = fs::read_to_string(&page).unwrap();
        for link in text.split("](").skip(1).filter_map(|rest| rest.split(')').next()) {
            let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { page.clone() } else { page.with_file_name(file) };
            let is_there = target.exists() && (anchor.is_empty() || has_heading(&target, anchor));
            assert!(is_there || link.contains("://"), "{} links to {link}", page.display());
        }
    }
}

fn has_heading(page: &Path, anchor: &str) -> bool {
    let text = fs::read_to_string(page).unwrap().to_lowercase();
    let mut headings = text.lines().filter_map(|line| line.strip_prefix('#')?.split_once(' '));
    let is_dropped = |c: char| !c.is_alphanumeric() && !"-_".contains(c);
    headings.any(|(_, heading)| heading.replace(' ', "-").replace(is_dropped, "") == anchor)
}
