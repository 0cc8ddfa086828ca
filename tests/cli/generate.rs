//! Man pages and shell completions. `tests/system/packages` reads them with man, zsh and fish.

use std::fs;
use std::process::Command;

use tempfile::TempDir;

use crate::support::*;

/// The commands that `--help` lists.
fn commands() -> Vec<String> {
    let help = run(gpulogd().arg("--help")).expect_code(0).stdout;
    let lines = help.lines().skip_while(|line| *line != "Commands:").skip(1);
    let names = lines.take_while(|line| !line.is_empty()).filter(|line| !line.starts_with("   "));
    let names = names.filter_map(|line| line.split_whitespace().next());
    names.filter(|name| *name != "help").map(str::to_owned).collect()
}

#[test]
fn every_command_has_a_man_page_with_its_flags() {
    let directory = TempDir::new().unwrap();
    let pages = directory.path().join("man1");
    run(gpulogd().arg("man-pages").arg(&pages)).expect_code(0);
    let page = |name: &str| fs::read_to_string(pages.join(name)).unwrap().replace("\\-", "-");
    assert_mentions(&page("gpulogd.1"), &["--max-total-size", "gpulogd-report(1)", "SIGHUP"]);
    assert_mentions(&page("gpulogd-report.1"), &["--price-per-kwh", ".SH EXAMPLES", "gpulogd (1)"]);
    let commands = commands();
    commands.iter().for_each(|name| assert_mentions(&page(&format!("gpulogd-{name}.1")), &[name]));
    assert_eq!(fs::read_dir(&pages).unwrap().count(), commands.len() + 1);
}

#[test]
fn man_pages_that_cannot_be_written_are_an_error() {
    let finished = run(gpulogd().args(["man-pages", "/dev/null/man1"])).expect_code(1);
    assert_mentions(&finished.stderr, &["/dev/null/man1"]);
}

#[test]
fn bash_completes_commands_flags_and_values() {
    let script = run(gpulogd().args(["completions", "bash"])).expect_code(0).stdout;
    let complete = r#"eval "$(cat "$0")"; COMP_WORDS=(gpulogd "$@"); COMP_CWORD=$#
        _gpulogd gpulogd "${COMP_WORDS[-1]}" "${COMP_WORDS[-2]}"; echo "${COMPREPLY[*]}""#;
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, script).unwrap();
    for (typed, offered) in [
        ("rep", "report"),
        ("--max-t", "--max-total-size"),
        ("export --partitione", "--partitioned"),
        ("report --format j", "json"),
    ] {
        let mut bash = Command::new("bash");
        bash.args(["-c", complete]).arg(file.path()).args(typed.split(' '));
        assert_eq!(run(&mut bash).expect_code(0).stdout.trim(), offered);
    }
}

#[test]
fn an_unknown_shell_is_refused_with_the_known_ones() {
    let finished = run(gpulogd().args(["completions", "csh"])).expect_code(2);
    assert_mentions(&finished.stderr, &["bash", "fish", "zsh"]);
}
