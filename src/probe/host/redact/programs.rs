//! Secrets that only the program's own convention marks: `mysql -pX`, `wandb login X`.

use super::logons;
use super::names::{self, Secrecy};
use super::values;
use super::words::{Word, is_listed};

#[derive(Clone, Copy)]
enum Convention {
    /// `-pX`. With a space, what follows is something else.
    Attached(&'static str),
    /// `-p X` or `-pX`, for any of these flags.
    Flag(&'static str),
    /// `-u user:X`, for any of these flags.
    UserAndPassword(&'static str),
    /// `login -p X`, `login X` and `login("user", "X")`.
    Login,
    /// The word this many places on, not counting flags: `mc alias set NAME URL USER X`.
    Positional(usize),
    /// `user/X`, with or without `@db`, as Oracle's tools take it.
    Logon,
    /// Its flags hold no secret, unlike those of the `sshpass` that runs it.
    Plain,
}

/// Programs, subcommands and functions.
const CONVENTIONS: [(&str, Convention); 16] = [
    ("mysql mysqldump mysqladmin mariadb 7z 7za rar unrar", Convention::Attached("-p")),
    (
        "sshpass mongo mongosh mongodump mongorestore twine cqlsh pkcs11-tool",
        Convention::Flag("-p"),
    ),
    ("sqlcmd bcp ipmitool zip unzip mosquitto_pub mosquitto_sub", Convention::Flag("-P")),
    ("redis-cli valkey-cli", Convention::Flag("-a")),
    ("ldapsearch ldapmodify", Convention::Flag("-w")),
    ("openssl", Convention::Flag("-k -K")),
    ("secret put-parameter", Convention::Flag("--value --body -b")),
    ("curl", Convention::UserAndPassword("-u -U --user --proxy-user")),
    ("http https xh", Convention::UserAndPassword("-a")),
    ("lftp smbclient", Convention::UserAndPassword("-u -U")),
    ("login", Convention::Login),
    ("sqlplus sqlcl sqlldr expdp impdp rman dgmgrl", Convention::Logon),
    ("HTTPBasicAuth IDENTIFIED", Convention::Positional(2)),
    ("htpasswd", Convention::Positional(3)),
    ("alias", Convention::Positional(5)),
    ("ssh scp sftp rsync python python3", Convention::Plain),
];
/// Words of a command that reads a secret from its standard input.
const READS_SECRET: &str = "login --password-stdin --with-token --passphrase-fd chpasswd kinit -S";

pub fn find<'a>(words: &[Word<'a>], secrets: &mut Vec<&'a str>) {
    let mut previous: &[Word] = &[];
    for command in words.chunk_by(|_, next| !next.starts_command) {
        // A program may be run by another, so each known name rules the words up to the next.
        for run in command.chunk_by(|word, next| !starts_program(word.text, next.text)) {
            if let Some(convention) = convention_of(run[0].text) {
                apply(convention, &run[1..], secrets);
            }
        }
        if command.iter().any(|word| is_listed(READS_SECRET, word.text)) {
            if let [earlier @ .., input] = previous
                && prints(earlier)
            {
                push_if_secret(input.text, secrets);
            }
            for pair in command.windows(2).filter(|pair| pair[0].text == "<<<") {
                push_if_secret(pair[1].text, secrets);
            }
        }
        if let [earlier @ .., input, redirection, file] = command
            && is_listed("> >>", redirection.text)
            && prints(earlier)
            && names::judge(file.text) == Secrecy::Secret
        {
            push_if_secret(input.text, secrets);
        }
        previous = command;
    }
}

fn prints(command: &[Word]) -> bool {
    command.iter().any(|word| is_listed("echo printf", word.text))
}

/// `login` is also what clusters call a node: `srun -w login -p gpu`.
fn starts_program(previous: &str, word: &str) -> bool {
    let is_node = word == "login" && previous.starts_with('-');
    !is_node && convention_of(word).is_some()
}

fn convention_of(word: &str) -> Option<Convention> {
    let name = word.rsplit(['/', '.', ';']).next()?;
    let (_, convention) = CONVENTIONS.iter().find(|(names, _)| is_listed(names, name))?;
    Some(*convention)
}

fn apply<'a>(convention: Convention, arguments: &[Word<'a>], secrets: &mut Vec<&'a str>) {
    let mut positionals = arguments.iter().filter(|word| !word.text.starts_with('-'));
    match convention {
        Convention::Attached(flag) => {
            secrets.extend(arguments.iter().filter_map(|word| word.text.strip_prefix(flag)));
        }
        Convention::Flag(flags) => {
            for value in values_of(flags, arguments) {
                push_if_secret(value, secrets);
            }
        }
        Convention::UserAndPassword(flags) => {
            for value in values_of(flags, arguments) {
                match value.split_once([':', ',', '%']) {
                    // Some services take their key as the user's name.
                    Some((key, "")) => push_if_secret(key, secrets),
                    Some((_, password)) => push_if_secret(password, secrets),
                    None => {}
                }
            }
            let cookies = values_of("-b", arguments);
            secrets.extend(cookies.into_iter().filter(|cookie| cookie.contains('=')));
        }
        Convention::Login => {
            apply(Convention::Flag("-p -k"), arguments, secrets);
            let mut previous = "";
            for word in arguments {
                let is_of_flag = previous.starts_with('-')
                    && !previous.contains('=')
                    && !is_listed("--relogin --verify --cloud", previous);
                if !is_of_flag && is_key(word.text) {
                    push_if_secret(word.text, secrets);
                }
                previous = word.text;
            }
        }
        Convention::Positional(place) => {
            if let Some(word) = positionals.nth(place - 1) {
                push_if_secret(word.text, secrets);
            }
        }
        Convention::Logon => {
            secrets.extend(arguments.iter().filter_map(|word| logons::password_in(word.text)));
        }
        Convention::Plain => {}
    }
}

/// After `login`, as opposed to a flag, a registry's address or a word of a sentence.
fn is_key(word: &str) -> bool {
    !word.starts_with('-')
        && !word.contains(['.', ':', '=', '<', '>'])
        && !values::is_ordinary_word(word)
}

/// The values of `-f X`, `-fX` and `--flag=X`.
fn values_of<'a>(flags: &str, arguments: &[Word<'a>]) -> Vec<&'a str> {
    let mut found = Vec::new();
    for (position, word) in arguments.iter().enumerate() {
        for flag in flags.split(' ') {
            if word.text == flag || ends_cluster(flag, word.text) {
                found.extend(arguments.get(position + 1).map(|next| next.text));
            }
            match word.text.strip_prefix(flag) {
                Some(rest) if flag.len() == 2 => found.push(rest),
                Some(rest) => found.extend(rest.strip_prefix('=')),
                None => {}
            }
        }
    }
    found
}

/// As `-u` ends `-sSfu`.
fn ends_cluster(flag: &str, word: &str) -> bool {
    let Some(letters) = word.strip_prefix('-') else { return false };
    letters.len() <= 6
        && letters.ends_with(&flag[1..])
        && letters.bytes().all(|b| b.is_ascii_alphabetic())
}

fn push_if_secret<'a>(value: &'a str, secrets: &mut Vec<&'a str>) {
    if !value.starts_with("--") && values::is_secret(value, Secrecy::Secret) {
        secrets.push(value);
    }
}
