use std::time::Duration;

use proptest::prelude::*;
use rustix::time::{ClockId, clock_gettime};

use super::*;

const MASKED: &str = include_str!("masked.txt");
const READABLE: &str = include_str!("readable.txt");

/// The arguments of each line of a table. `masked.txt` explains the notation.
fn cases(table: &str) -> Vec<Vec<String>> {
    let lines = table.lines().filter(|line| !line.is_empty() && !line.starts_with('#'));
    let arguments = |line: &str| {
        let pieces = line.split('`').enumerate();
        let parted = pieces.map(|(n, text)| text.replace(' ', if n % 2 == 0 { "\0" } else { " " }));
        fill_in(&parted.collect::<String>()).split('\0').map(str::to_owned).collect()
    };
    lines.map(arguments).collect()
}

/// Tokens are put together here so that no scanner takes the tables for a leak.
fn fill_in(line: &str) -> String {
    let made_up = |alphabet: &str, length: usize| -> String {
        let letters = alphabet.as_bytes();
        (0..length).map(|n| char::from(letters[n * 7 % letters.len()])).collect()
    };
    let mixed = "aB3cD4eF5gH6iJ7kL8mN9pQ0rS1tU2vWxYzZ";
    line.replace("«»", "«s3cr3tX9»")
        .replace("{hex}", &made_up("0a1b2c3d4e5f6789", 40))
        .replace("{mixed}", &made_up(mixed, 36))
        .replace("{short}", &made_up(mixed, 20))
        .replace("{capitals}", &made_up("ABCDEFGHJKLMNPQRST234567", 16))
        .replace("{private}", "PRIVATE KEY")
        .replace("{newline}", "\n")
}

fn redacted(arguments: &[String]) -> String {
    redact(&arguments.join("\0").replace(['«', '»'], ""), false).replace('\0', " ")
}

/// The line with a mask for each marked secret, and those secrets.
fn expectation(arguments: &[String]) -> (String, Vec<String>) {
    let (mut shown, mut secrets) = (String::new(), Vec::new());
    for (n, piece) in arguments.join(" ").split(['«', '»']).enumerate() {
        if n % 2 == 0 {
            shown += piece;
        } else {
            shown += MASK;
            secrets.push(piece.to_owned());
        }
    }
    (shown, secrets)
}

/// As Python's `shlex.quote` does it.
fn shell_quoted(argument: &str) -> String {
    if argument.chars().all(|c| c.is_alphanumeric() || "«»@%+=:,./-_".contains(c)) {
        return argument.to_owned();
    }
    format!("'{}'", argument.replace('\'', r#"'"'"'"#))
}

/// The same command as a shell's script, and as a process's own title.
fn other_forms(arguments: &[String]) -> Vec<Vec<String>> {
    let quoted: Vec<_> = arguments.iter().map(|argument| shell_quoted(argument)).collect();
    let mut forms =
        vec![vec!["bash".into(), "-c".into(), format!("cd /x && {}", quoted.join(" "))]];
    // A title does not show where a secret with a space in it ends.
    if expectation(arguments).1.iter().all(|secret| !secret.contains([' ', '\n'])) {
        forms.push(vec![arguments.join(" ")]);
    }
    forms
}

#[test]
fn exactly_the_marked_secrets_are_masked() {
    let mut wrong = String::new();
    for arguments in cases(MASKED) {
        let ((expected, secrets), shown) = (expectation(&arguments), redacted(&arguments));
        assert!(!secrets.is_empty(), "no secret is marked in {expected}");
        if shown != expected {
            wrong += &format!("expected {expected}\n but got {shown}\n");
        }
    }
    assert!(wrong.is_empty(), "\n{wrong}");
}

#[test]
fn they_stay_masked_in_a_script_and_in_a_title() {
    let mut leaks = String::new();
    for arguments in cases(MASKED) {
        let (_, secrets) = expectation(&arguments);
        for shown in other_forms(&arguments).iter().map(|form| redacted(form)) {
            if shown.contains("s3cr3t")
                || secrets.iter().any(|it| it.len() > 8 && shown.contains(it))
            {
                leaks += &format!("{shown}\n");
            }
        }
    }
    assert!(leaks.is_empty(), "\n{leaks}");
}

#[test]
fn settings_stay_readable_in_every_form() {
    let mut wrong = String::new();
    for arguments in cases(READABLE) {
        for form in other_forms(&arguments).iter().chain([&arguments]) {
            if redacted(form) != form.join(" ") {
                wrong += &format!("{}\n", redacted(form));
            }
        }
    }
    assert!(wrong.is_empty(), "\n{wrong}");
}

#[test]
fn a_secret_that_the_read_limit_cuts_is_masked() {
    for end in ["postgres://me:s3cr3t", "{\"token\": \"a s3cr3t", "https://s3cr3t", "hf_s3c"] {
        // The long first secret shrinks to a mask, which brings the line's end into the cell.
        let filler = "a".repeat(MOST_BYTES as usize - "x\0--token\0\0".len() - end.len());
        let shown = CommandLine::Redacted.render(format!("x\0--token\0{filler}\0{end}").as_bytes());
        assert!(shown.starts_with("x --token *** ") && !shown.contains("s3c"), "{shown}");
    }
}

/// Measured in this thread's own CPU time, which other load does not stretch.
#[test]
fn time_grows_in_line_with_the_length() {
    let now = || Duration::try_from(clock_gettime(ClockId::ThreadCPUTime)).unwrap();
    let repeats = r#"keys=|keys=[|keys='|a://|a:@|a/b@ |a/"|\|"'|$(|--keys |login |1Q~|pw=a,|<pw>| |--api-key a "#;
    for repeat in repeats.split('|') {
        let [short, long] = [1_000, 16_000].map(|bytes| {
            let line = format!("x\0{}", repeat.repeat(bytes / repeat.len()));
            let start = now();
            std::hint::black_box(redact(&line, false));
            now() - start
        });
        // 16 times as long if linear, and 256 times if quadratic.
        assert!(
            long < short * 64 + Duration::from_millis(20),
            "{repeat}: {short:?}, then {long:?}"
        );
    }
}

#[test]
fn the_other_modes_show_all_or_nothing() {
    assert_eq!(CommandLine::Full.render(b"x\0--token\0abc\0"), "x --token abc");
    assert_eq!(CommandLine::Off.render(b"x\0"), "");
}

proptest! {
    #[test]
    fn a_flags_secret_never_shows(
        noise in r#"(token|--pw|://|[:=@ "'\\/é\x00\n(\[{)$,;&<>~]|hf_|Bearer |login|curl -u|sys/|f|a){0,24}"#,
        is_cut: bool,
    ) {
        let shown = redact(&format!("x\0{noise}\0--api-key\0OPEN-SESAME\0{noise}"), is_cut);
        prop_assert!(!shown.contains("SESAME"));
    }
}
