//! Oracle's form of credentials, `user/X@db`, which other databases' tools have taken up.
//!
//! Models, images and packages are written alike, as `owner/name@revision`. What follows the `@`,
//! or the name before it all, has to show such a thing. Where neither does, it is masked.

use super::names::{self, Secrecy};
use super::values;
use super::words::{self, is_listed, is_name_char};

/// How far a logon is read on each side of its slash, which keeps the time linear.
const MOST_BYTES: usize = 256;
/// After `@`, these start the name of a version.
const REVISIONS: &str = "main master head latest stable nightly next release rev revision branch tag \
    commit refs sha step epoch checkpoint ckpt v fp bf int float bfloat";

pub fn find<'a>(line: &'a str, secrets: &mut Vec<&'a str>) {
    for (slash, _) in line.match_indices('/') {
        let start = (slash.saturating_sub(MOST_BYTES)..).find(|&at| line.is_char_boundary(at));
        let (before, user) = split_off_user(&line[start.unwrap_or(slash)..slash]);
        let is_jdbc = [":thin:", ":oci:", ":oci8:"].iter().any(|driver| before.ends_with(driver));
        let starts_word =
            before.is_empty() || before.ends_with(|c| is_edge(c) || "=,(".contains(c));
        if !user.starts_with(|c: char| c.is_ascii_alphabetic()) || !(is_jdbc || starts_word) {
            continue;
        }
        let rest = words::head(&line[slash + 1..], MOST_BYTES);
        let (password, after) = split_off_password(rest);
        let name = before.trim_end_matches(|c| is_edge(c) || c == '=' || c == ':');
        let name = name.rsplit(|c| !is_name_char(c)).next().unwrap_or_default();
        let is_logon = match after.strip_prefix('@') {
            _ if is_jdbc || name.eq_ignore_ascii_case("userid") => true,
            Some(address) => is_logon(name, user, password, first_word(address)),
            None => user.eq_ignore_ascii_case("sys") && is_before_role(after),
        };
        if is_logon && values::is_secret(password, Secrecy::Secret) {
            secrets.push(password);
        }
    }
}

/// The `X` of a word that a program would take for `user/X` or `user/X@db`.
pub fn password_in(word: &str) -> Option<&str> {
    let (login, rest) = word.split_once('/')?;
    let (before, user) = split_off_user(login);
    let (password, _) = split_off_password(rest);
    let is_logon = before.is_empty() && user.starts_with(|c: char| c.is_ascii_alphabetic());
    if is_logon && values::is_secret(password, Secrecy::Secret) { Some(password) } else { None }
}

/// A user may be `C##me`, or `proxy[me]`.
fn split_off_user(text: &str) -> (&str, &str) {
    let before = text.trim_end_matches(|c| is_name_char(c) || "#$[]".contains(c));
    text.split_at(before.len())
}

fn is_edge(c: char) -> bool {
    c.is_whitespace() || matches!(c, '\0' | '"' | '\'' | '\\')
}

/// The password that `rest` starts with, and what follows it. Only quotes let it hold a space.
fn split_off_password(rest: &str) -> (&str, &str) {
    if let Some(string) = words::quoted(rest.as_bytes()) {
        return (&rest[string.content], &rest[string.end..]);
    }
    let word = rest.split(is_edge).next().unwrap_or_default();
    rest.split_at(word.rfind('@').unwrap_or(word.len()))
}

fn first_word(text: &str) -> &str {
    text.trim_start_matches(['"', '\'', '\\']).split(is_edge).next().unwrap_or_default()
}

/// `sys/X as sysdba`
fn is_before_role(after: &str) -> bool {
    words::head(after, 8).replace('\0', " ").to_ascii_lowercase().starts_with(" as sys")
}

fn is_logon(name: &str, user: &str, password: &str, address: &str) -> bool {
    let address = address.to_ascii_lowercase();
    let (host, after_host) =
        address.split_at(address.find([':', '/', ',']).unwrap_or(address.len()));
    let is_digest = is_listed("sha1 sha256 sha384 sha512", host);
    let has_port = after_host.strip_prefix(':').is_some_and(|it| it.starts_with(char::is_numeric));
    let is_descriptor = ["//", "(", "tcp://", "tcps://"].iter().any(|it| address.starts_with(it));
    let is_network_address = host.parse::<std::net::Ipv4Addr>().is_ok() || has_port && !is_digest;
    if is_descriptor || is_network_address {
        return true;
    }
    // The last is how Hydra places a group of settings: `model/optim@opt=adam`.
    let is_path = password.contains('/') || values::is_path(host) || host.contains('=');
    let is_commit = host.len() >= 7 && host.bytes().all(|byte| byte.is_ascii_hexdigit());
    if is_path || is_commit || names::names_artifact(name) {
        return false;
    }
    let mut host_words = host.split(|c: char| !c.is_ascii_alphabetic());
    if host_words.clone().any(names_database) {
        return true;
    }
    // As `main`, `v1.2`, `step1000` or `2x.png`.
    let is_revision = host_words.next().is_some_and(|it| it.is_empty() || is_listed(REVISIONS, it));
    // A database's users have no dots or dashes unless they are quoted, while owners often do.
    !is_revision && !user.contains(['.', '-'])
}

fn names_database(word: &str) -> bool {
    word.ends_with("db") || ["db", "ora", "orcl"].iter().any(|start| word.starts_with(start))
}
