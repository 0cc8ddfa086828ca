//! Command lines for the log, with values that look like secrets masked.

use std::str::FromStr;

use crate::model::text;

const MASK: &str = "***";

/// Endings of a name whose value is a secret, even when run together as in `PGPASSWORD`.
const SECRET_ENDINGS: [&str; 13] = [
    "token",
    "secret",
    "password",
    "passwd",
    "passphrase",
    "apikey",
    "accesskey",
    "secretkey",
    "privatekey",
    "authkey",
    "credential",
    "credentials",
    "authorization",
];
/// The same, as a whole last word only.
const SECRET_WORDS: [&str; 10] =
    ["key", "pass", "pwd", "pw", "auth", "pat", "sig", "signature", "cookie", "bearer"];
/// Words before `token`, `key` or `pass` that show a model's setting, as in `--eos-token`.
const HARMLESS_BEFORE: [&str; 23] = [
    "eos", "bos", "pad", "unk", "mask", "sep", "cls", "stop", "start", "end", "max", "per", "no",
    "sort", "input", "output", "label", "text", "prompt", "image", "metric", "forward", "backward",
];
const TOKEN_PREFIXES: [&str; 15] = [
    "hf_",
    "sk-",
    "sk_live_",
    "ghp_",
    "gho_",
    "ghs_",
    "github_pat_",
    "glpat-",
    "xoxb-",
    "xoxp-",
    "nvapi-",
    "wandb_v1_",
    "AKIA",
    "AIza",
    "eyJ",
];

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
        let cmdline = String::from_utf8_lossy(cmdline);
        let arguments: Vec<_> = cmdline.trim_end_matches('\0').split('\0').collect();
        match self {
            Self::Off => String::new(),
            Self::Full => text::clean(&arguments.join(" ")),
            Self::Redacted => text::clean(&redact(&arguments)),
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

fn redact(arguments: &[&str]) -> String {
    let mut shown = Vec::with_capacity(arguments.len());
    let mut previous = "";
    for &argument in arguments {
        let is_script = previous.is_empty() || ["-c", "-lc", "-ec", "-xc"].contains(&previous);
        let follows_flag =
            previous.starts_with('-') && previous.chars().all(is_word) && is_secret_name(previous);
        shown.push(match argument.split_once('=') {
            _ if follows_flag && !argument.starts_with("--") => MASK.to_owned(),
            // The value is the rest of the argument, spaces and all.
            Some((name, _)) if !is_script && name.chars().all(is_word) && is_secret_name(name) => {
                format!("{name}={MASK}")
            }
            _ => mask_within(argument),
        });
        previous = argument;
    }
    shown.join(" ")
}

fn is_word(c: char) -> bool {
    c.is_ascii_alphanumeric() || matches!(c, '_' | '-' | '.')
}

/// Masks secrets inside a script, a URL, a header or a piece of JSON.
fn mask_within(mut rest: &str) -> String {
    let mut shown = String::with_capacity(rest.len());
    while let Some(start) = rest.find(is_word) {
        let end = rest[start..].find(|c| !is_word(c)).map_or(rest.len(), |length| start + length);
        let (word, after) = (&rest[start..end], &rest[end..]);
        shown.push_str(&rest[..start]);
        shown.push_str(if is_token(word) { MASK } else { word });
        rest = match url_password(after).or_else(|| named_value(word, after)) {
            Some(secret) => {
                shown.push_str(&after[..secret.start]);
                shown.push_str(MASK);
                &after[secret.end..]
            }
            None => after,
        };
    }
    shown + rest
}

/// The `X` of `://user:X@host`. It may itself hold `@` or `/`.
fn url_password(text: &str) -> Option<std::ops::Range<usize>> {
    let url = text.strip_prefix("://")?.split(char::is_whitespace).next()?;
    let (colon, at) = (url.find(':')?, url.rfind('@')?);
    let is_port =
        url[colon + 1..].split_once('/').is_some_and(|(port, _)| port.parse::<u16>().is_ok());
    (colon < at && !url[..colon].contains('/') && !is_port).then_some(colon + 4..at + 3)
}

/// The value after a secret's name: `=X`, `": "X"`, `: Bearer X`, or ` X` after a flag.
fn named_value(name: &str, text: &str) -> Option<std::ops::Range<usize>> {
    let after_name = text.trim_start_matches(['"', '\'', '\\']);
    let takes_next_word = name.starts_with('-') || name == "Bearer";
    let value = (after_name.strip_prefix(['=', ':']).filter(|value| !value.starts_with("//")))
        .or_else(|| {
            text.strip_prefix(' ').filter(|next| takes_next_word && !next.starts_with("--"))
        })
        .filter(|_| is_secret_name(name))?
        .trim_start_matches([' ', '\\']);
    let value = ["Bearer ", "Basic ", "Token "]
        .iter()
        .find_map(|scheme| value.strip_prefix(scheme))
        .unwrap_or(value);
    let (value, length) = match value.chars().next()? {
        quote @ ('"' | '\'') => (&value[1..], value[1..].find(quote)),
        _ => (value, value.find(|c: char| c.is_whitespace() || matches!(c, '&' | '"' | '\''))),
    };
    let start = text.len() - value.len();
    Some(start..start + length.unwrap_or(value.len()))
}

fn is_secret_name(name: &str) -> bool {
    let name = name.to_ascii_lowercase();
    let mut words = name.rsplit(['-', '_', '.']).filter(|word| !word.is_empty());
    let last = words.next().unwrap_or_default().trim_end_matches(|c: char| c.is_ascii_digit());
    let is_harmless = ["token", "key", "pass"].contains(&last)
        && words.next().is_some_and(|word| HARMLESS_BEFORE.contains(&word));
    !is_harmless
        && (SECRET_WORDS.contains(&last)
            || SECRET_ENDINGS.iter().any(|ending| last.ends_with(ending)))
}

/// A known prefix and then something random, unlike `hf_transfer` or `sk-learn`.
fn is_token(word: &str) -> bool {
    let is_random = |run: &str| {
        run.len() >= 12
            || run.len() >= 6 && run.bytes().any(|b| b.is_ascii_digit() || b.is_ascii_uppercase())
    };
    let mut rests = TOKEN_PREFIXES.iter().filter_map(|prefix| word.strip_prefix(prefix));
    rests.any(|rest| rest.split(['-', '_', '.']).any(is_random))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    /// Arguments are separated by `|`.
    fn redacted(line: &str) -> String {
        CommandLine::Redacted.render(line.replace('|', "\0").as_bytes())
    }

    #[test]
    fn secrets_are_masked() {
        for (line, expected) in [
            ("vllm|--api-key|s3 cret|--port|80", "vllm --api-key *** --port 80"),
            ("x|--token=s3 cret", "x --token=***"),
            (
                "env|PASSWORD=a|PGPASSWORD=b|AWS_SECRET_ACCESS_KEY=c",
                "env PASSWORD=*** PGPASSWORD=*** AWS_SECRET_ACCESS_KEY=***",
            ),
            ("x|--db=postgres://me:p@s/s@db:5432/x", "x --db=postgres://me:***@db:5432/x"),
            ("x|hf_AbCdEf123456|sk-proj-abcDEF123456", "x *** ***"),
            (
                "x|--env=HF_TOKEN=abc|--NotebookApp.token|abc",
                "x --env=HF_TOKEN=*** --NotebookApp.token ***",
            ),
            (
                "sh|-c|TOKEN=abc python t.py --password 'a b' -v",
                "sh -c TOKEN=*** python t.py --password '***' -v",
            ),
            (
                "curl|-H|Authorization: Bearer abc|http://h/?apiKey=abc&n=1",
                "curl -H Authorization: Bearer *** http://h/?apiKey=***&n=1",
            ),
            (r#"x|{"api_key": "abc", "n": 1}"#, r#"x {"api_key": "***", "n": 1}"#),
            ("retitled --hf-token abc --epochs 3", "retitled --hf-token *** --epochs 3"),
        ] {
            assert_eq!(redacted(line), expected);
        }
    }

    #[test]
    fn settings_stay_readable() {
        for line in [
            "x|--max-tokens|512|--tokenizer|gpt2|--max_new_tokens=9|--eos-token|</s>",
            "x|--use-auth-token|--fp16|--token-file|/run/t|--password-file=/run/p",
            "x|hf_transfer|sk-learn|task-Specific1|--monkey|3|--keyword|cat",
            "x|http://host:8080/a@b|ssh://git@host:22/x|TOKENIZERS_PARALLELISM=false",
        ] {
            assert_eq!(redacted(line), line.replace('|', " "));
        }
    }

    #[test]
    fn the_other_modes_show_all_or_nothing() {
        assert_eq!(CommandLine::Full.render(b"x\0--token\0abc\0"), "x --token abc");
        assert_eq!(CommandLine::Off.render(b"x\0"), "");
    }

    proptest! {
        #[test]
        fn a_flags_secret_never_shows(noise in r#"(token|://|[:=@ "'\\/é|]|hf_|Bearer |a){0,24}"#) {
            let shown = redacted(&format!("x|{noise}|--api-key|OPEN-SESAME"));
            prop_assert!(!shown.contains("SESAME"));
        }
    }
}
