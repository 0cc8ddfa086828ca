use model::rows::{ProcessRow, ReservationRow};
use serde_json::json;

use super::bill::cluster;
use super::scratch::*;
use crate::support::{assert_mentions, gpulogd, run};

#[test]
fn the_schedulers_account_comes_before_the_maps() {
    let logs = cluster();
    let plain = logs.report(". --by account,partition");
    assert_eq!(plain.column("account"), json!(["demo-ada-lab", "(none)", "(no process)"]));
    assert_eq!(plain.column("partition"), json!(["batch", "(none)", "(no process)"]));
    logs.write(".map", "user,account\ndemo-ada,other\ndemo-ben,physics\n");
    let mapped = logs.report(". --by account --account-map .map");
    assert_eq!(mapped.column("account"), json!(["demo-ada-lab", "physics", "(no process)"]));
    mapped.expect("gpu_hours", AS_IS, &[1.75, 1.25, 2.0]);
}

#[test]
fn a_job_number_that_comes_round_again_has_its_new_account() {
    let logs = Scratch::with(GPUS, csv(&[gpu_row(0, 0), gpu_row(0, 1)]));
    let later = ReservationRow { account: "later".into(), ..reservation_row("demo-ada", 7, 0, 1) };
    logs.write(RESERVATIONS, csv(&[reservation_row("demo-ada", 7, 0, 0), later]));
    let process =
        |start| ProcessRow { job: "slurm:7".into(), ..process_row("demo-ada", 1, start, 1.0) };
    logs.write(PROCESSES, csv(&[process(0), process(1)]));
    assert_eq!(
        logs.report(". --by hour,account").column("account"),
        json!(["demo-ada-lab", "later"])
    );
}

#[test]
fn the_filter_works_in_reports_and_exports() {
    let logs = cluster();
    logs.write(".map", "demo-ben,physics\n");
    let users = |flags: &str| logs.report(&format!(". --by user --account {flags}"));
    assert_eq!(users("demo-ada-lab").column("user"), json!(["demo-ada"]));
    assert_eq!(users("(none)").column("user"), json!(["demo-ben"]));
    assert_eq!(users("physics --account-map .map").column("user"), json!(["demo-ben"]));
    users("demo-cho-lab --bill reserved").expect("billed_gpu_hours", AS_IS, &[2.0]);
    assert_mentions(users("demo-ada-lab,typo").only_warning(), &["--account typo"]);
    let export = "export . -o - --table processes --account demo-ada-lab".split(' ');
    let rows = run(gpulogd().args(export).current_dir(logs.path())).stdout;
    assert_eq!((rows.matches("demo-ada").count(), rows.lines().count()), (2, 3));
}

#[test]
fn a_map_is_read_as_people_save_it() {
    let logs = Scratch::with_history();
    let maps: [&[u8]; 5] = [
        b"\xef\xbb\xbfUser, Account\r\n\r\ndemo-ben , \"g\xc3\xa9ologie\"\r\ndemo-ada,\r\n",
        b"Each user and account in March;;\n\nAccount;Room;User name\ng\xe9ologie;1,2;demo-ben\n;;\n",
        b"# our users\ndemo-ben\tg\xc3\xa9ologie",
        b"Account|User|\ng\xc3\xa9ologie|demo-ben|\ng\xc3\xa9ologie|demo-ben|\n",
        b"user account\rdemo-ben   g\xc3\xa9ologie\r",
    ];
    for map in maps {
        logs.write(".map", map);
        let accounts = logs.report(". --by account --account-map .map").column("account");
        assert_eq!(accounts, json!(["(none)", "géologie", "(no process)"]));
    }
}

#[test]
fn a_map_that_leaves_doubt_is_refused() {
    let logs = Scratch::with_history();
    for (map, cause) in [
        ("user,account\nann,a\nann,b\n", "line 3: ann is in both a and b"),
        ("user,account\nann,a,b\n", "line 2"),
        ("user,account\nann\n", "line 2"),
        ("user,account\n", "gives no user an account"),
        ("PK\x03\x04\0", "save it as CSV"),
    ] {
        logs.write(".map", map);
        assert_mentions(&logs.refusal(". --by account --account-map .map", 2), &[".map", cause]);
    }
    assert_mentions(&logs.refusal(". --account-map /dev/zero", 2), &["16 MiB"]);
    assert_mentions(logs.report(". --by account").only_warning(), &["--account-map"]);
}
