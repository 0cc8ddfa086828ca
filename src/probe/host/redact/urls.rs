//! Credentials in an address: `https://user:X@host`, `https://X@host`, `user:X@tcp(db)`, webhooks.

use super::names::Secrecy;
use super::values;
use super::words::{is_listed, is_name_char};

/// Whoever knows the rest of such an address can post to it.
const WEBHOOKS: [&str; 7] = [
    "hooks.slack.com/services/",
    "hooks.slack.com/workflows/",
    "hooks.slack.com/triggers/",
    "discord.com/api/webhooks/",
    "discordapp.com/api/webhooks/",
    "webhook.office.com/",
    "api.telegram.org/bot",
];

pub fn find<'a>(text: &'a str, secrets: &mut Vec<&'a str>) {
    for word in text.split(|c: char| c.is_whitespace() || c == '"') {
        let mut pieces = word.split("://");
        let mut before = pieces.next().unwrap_or_default();
        secrets.extend(password_without_scheme(before));
        for address in pieces {
            find_credentials(
                before.ends_with("http") || before.ends_with("https"),
                address,
                secrets,
            );
            for webhook in WEBHOOKS {
                if let Some((_, rest)) = address.split_once(webhook) {
                    secrets.extend(rest.split(['\'', ',', ')', '\\']).next());
                }
            }
            before = address;
        }
    }
}

fn find_credentials<'a>(is_web: bool, address: &'a str, secrets: &mut Vec<&'a str>) {
    let Some(credentials) = before_host(address) else { return };
    let (user, password) = credentials.split_once(':').unwrap_or((credentials, ""));
    let is_port = password.split_once('/').is_some_and(|(port, _)| port.parse::<u16>().is_ok());
    if is_port || user.contains(['/', '?', '[']) {
        return;
    }
    let has_password = !matches!(password, "" | "x-oauth-basic");
    if has_password && values::is_secret(password, Secrecy::Secret) {
        secrets.push(password);
    }
    let stands_for_password = is_web && !has_password && !values::is_ordinary_word(user);
    if values::is_secret(
        user,
        if stands_for_password { Secrecy::Secret } else { Secrecy::Possible },
    ) {
        secrets.push(user);
    }
}

/// What comes before the `@` of the host. A password may hold `@` and `/`, and so may a path.
fn before_host(address: &str) -> Option<&str> {
    let mut found = None;
    for (at, _) in address.match_indices('@') {
        let after = &address[at + 1..];
        if after.starts_with("sha256:") {
            break;
        }
        found = Some(&address[..at]);
        let end = after.find(['/', '@']).unwrap_or(after.len());
        if after[..end].contains(['.', ':']) && !after[end..].starts_with('@') {
            break;
        }
    }
    found
}

/// The `X` of `user:X@host`, as proxies and Go's database drivers take it.
fn password_without_scheme(word: &str) -> Option<&str> {
    let credentials = before_host(word)?;
    let (before, password) = credentials.split_once(':')?;
    let user = before.rsplit(|c| !is_name_char(c)).next()?;
    let is_mail_address =
        is_listed("mailto user group serviceAccount", user) && values::is_ordinary_word(password);
    if user.is_empty()
        || password.len() < 3
        || is_mail_address
        || password.contains(['/', '\'', ','])
    {
        return None;
    }
    Some(password)
}
