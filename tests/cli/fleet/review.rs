//! The review of a whole fleet, and the manual's script that mails it.

use std::os::unix::fs::{PermissionsExt, symlink};

use super::*;

/// What a terminal of 80 by 24 shows above a pager's prompt, with single spaces.
#[track_caller]
fn first_screen(text: &str) -> String {
    let lines: Vec<_> = text.lines().take(23).collect();
    assert!(lines.iter().all(|line| line.chars().count() <= 80), "{text}");
    lines.iter().map(|line| line.split_whitespace().collect::<Vec<_>>().join(" ") + "\n").collect()
}

#[test]
fn the_first_screen_of_a_month_of_100_gpus_shows_all_six_problems_and_the_users() {
    let tree = Tree::month();
    let since = |minute, what| (tree.time(minute, "%F %R"), what);
    let problems = [
        since(-12 * DAY, "n04 has been silent for 12.0 days"),
        since(-4 * HOUR, "n09 has been silent for 4.0 hours"),
        since(-2 * DAY, "n03 GPU 2 is lost"),
        since(-18 * DAY, "n05 GPU 1 has degraded memory"),
        since(-25 * DAY, "n06 GPU 3 has a degraded PCIe or NVLink link"),
        since(-5 * HOUR, "job slurm:4242 of ada is still hung on n08"),
    ];
    // With `7d`, how long a host has been silent would depend on how long this test takes.
    for range in [String::new(), format!(" --since {}", tree.json_time(-7 * DAY))] {
        let text = tree.run(&format!("explain{range}")).expect_code(0).stdout;
        let screen = first_screen(&text);
        for (since, what) in &problems {
            assert_mentions(&screen, &[&format!("{since} {what}\n")]);
        }
        assert_mentions(&screen, &["\nUser GPU-hours Idle Hang", "\nada 40.0 - 40.0", " others "]);
        assert!(!screen.contains("n07"), "{screen}");
        assert_eq!(text.matches("End the process").count(), 1, "{text}");
        assert!(text.matches("] above.").count() >= 38, "{text}");
    }
    let page = tree.run("explain --format html").expect_code(0).stdout;
    let (summary, _) = page.split_once("Hosts that need attention").unwrap();
    assert_mentions(summary, &problems.map(|(_, what)| what));
    assert_mentions(summary, &["<td>u38</td>", "<td>u00</td>", ">Idle</th>", ">Hang</th>"]);
    assert_eq!(page.matches("End the process").count(), 1);
}

#[test]
fn a_dead_rack_leaves_room_for_a_fault_a_hang_and_the_users() {
    let tree = Tree::new();
    (0..30).for_each(|number| _ = tree.node(&format!("rack{number:02}"), 1, -DAY..-9 * HOUR, HOUR));
    tree.node("a", 1, -DAY..0, HOUR).lose(0, -3 * HOUR);
    tree.node("b", 1, -DAY..0, HOUR).hang(0..1, -9 * HOUR..-7 * HOUR);
    for gpu in 0..8 {
        let mut node = tree.node(&format!("b{gpu}"), 1, -DAY..0, HOUR);
        node.hang(0..1, -9 * HOUR..-8 * HOUR)
            .rows
            .processes
            .iter_mut()
            .for_each(|it| it.job.clear());
    }
    tree.node("c", 8, -8 * DAY..0, HOUR).leave_idle(0..13);
    let screen = first_screen(&tree.run("explain").expect_code(0).stdout);
    let parts = ["rack00", "more silent hosts", "a GPU 0 is lost", "hung for 2.0 hours on b"];
    assert_mentions(&screen, &parts);
    assert_mentions(&screen, &["\nu12 22.0 ", "\n10 others ", "and 6 more hangs"]);
}

#[test]
fn what_the_hardware_did_is_on_the_first_screen_and_under_no_users_name() {
    let (tree, letters) = (Tree::new(), TempDir::new().unwrap());
    let mut node = tree.node("a", 3, -DAY..0, 10);
    node.work(0, -DAY..0, "ada", 97.0).change(0, -6 * HOUR..0, |row| {
        (row.throttled_s, row.throttle_sw_thermal_s) = (row.duration_s, row.duration_s);
    });
    node.work(1, -DAY..0, "ben", 0.0).event(-3 * HOUR, "error xid 48", Some(2));
    drop(node);
    let text = tree.run(&format!("explain --per-user {}", letters.path().display())).stdout;
    let (screen, rest) = text.split_once("\nTrouble with the machines").expect(&text);
    let problems = ["a GPU 0 was throttled for 6.0 hours", "a GPU 2 had Xid 48"];
    assert_mentions(&first_screen(screen), &problems);
    assert_mentions(rest.split_once("\nben: ").expect(&text).0, &["Throttled: Heat", "Fault: "]);
    assert!(!text.contains("\nada") && !text.contains("No known user"), "{text}");
    let page = tree.run("explain --format html").stdout;
    assert!(page.contains("<b>Trouble with the machines") && !page.contains("<b>ada"), "{page}");
    let letter = fs::read_to_string(letters.path().join("ada.txt")).unwrap();
    assert_mentions(&letter, &["Throttled: Heat"]);
}

#[test]
fn a_gpu_that_did_not_come_back_from_a_reboot_is_on_the_first_screen_unless_replaced() {
    let tree = Tree::new();
    for name in ["short", "mended"] {
        let mut node = tree.node(name, 2, -DAY..0, HOUR);
        node.change(1, -9 * HOUR..0, |row| row.gpu_uuid = "GPU-spare".into());
        node.rows.gpus.retain(|row| name == "mended" || row.gpu_uuid != "GPU-spare");
    }
    let text = tree.run("explain").expect_code(0).stdout;
    assert_mentions(
        &first_screen(text.split("\nGPUs").next().unwrap()),
        &["short GPU 1 gave no readings for 9.0 hours"],
    );
    assert_eq!(text.matches("no readings").count(), 2, "{text}");
}

#[test]
fn a_review_forgets_a_retired_host_and_its_faults() {
    let tree = Tree::new();
    tree.node("a", 1, -DAY..0, HOUR);
    tree.node("dead", 1, -21 * DAY..-20 * DAY, HOUR);
    let mut node = tree.node("retired", 1, -50 * DAY..-49 * DAY, HOUR);
    node.event(-50 * DAY, "error memory_degraded", Some(0));
    drop(node);
    for range in ["", " --since 7d"] {
        let text = tree.run(&format!("explain{range}")).expect_code(0).stdout;
        assert_mentions(&text, &["dead has been silent"]);
        assert!(!text.contains("retired has") && !text.contains("degraded"), "{text}");
    }
    let asked = tree.run("explain --host retired --since 7d").stdout;
    assert_mentions(&asked, &["Host lost", "degraded memory"]);
}

#[test]
fn a_new_host_lacks_no_data_before_its_first_row() {
    let tree = Tree::new();
    tree.node("a", 1, -5 * HOUR..0, HOUR);
    let ask = || tree.run("explain --host a --since 1d").expect_code(0);
    let new = ask();
    assert!(!new.stdout.contains("No data"), "{}", new.stdout);
    assert_mentions(
        &new.stderr,
        &[&format!("begin only at {} on a", tree.time(-5 * HOUR, "%F %T"))],
    );
    tree.node("a", 1, -41 * DAY..-40 * DAY, HOUR);
    assert_mentions(&ask().stdout, &["No data"]);
}

#[test]
fn the_manuals_script_mails_the_review_and_each_users_own_message() {
    let docs = fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/docs")).unwrap();
    let manual: String = docs.filter_map(|it| fs::read_to_string(it.ok()?.path()).ok()).collect();
    let script = manual.split("```").find(|block| block.contains("\n# gpulogd-review ")).unwrap();

    let (tree, site) = (Tree::new(), TempDir::new().unwrap());
    let mut node = tree.node("a", 4, -DAY..0, HOUR);
    node.work(0, -DAY..0, "root", 0.0).work(1, -20 * HOUR..0, "nobody", 0.0);
    node.work(2, -DAY..0, "uid:70001", 0.0).work(3, -2 * HOUR..0, "daemon", 0.0);
    drop(node);
    let mail = site.path().join("mail");
    fs::write(&mail, "#!/bin/sh\necho \"To: $3; Subject: $2\"\ncat\n").unwrap();
    fs::set_permissions(&mail, fs::Permissions::from_mode(0o755)).unwrap();
    symlink(gpulogd().get_program(), site.path().join("gpulogd")).unwrap();
    let mut shell = Command::new("sh");
    shell.args(["-c", script.strip_prefix("sh\n").unwrap(), "gpulogd-review"]);
    shell.arg(tree.root.path()).arg("admin@example.org");
    let sent = run(shell.env("PATH", format!("{}:/usr/bin:/bin", site.path().display())));
    let sent = sent.expect_code(0).stdout;
    let mails: Vec<_> = sent.split("To: ").skip(1).collect();
    let to: Vec<_> = mails.iter().map(|mail| mail.split(';').next().unwrap()).collect();
    assert_eq!(to, ["admin@example.org", "nobody", "root"]);
    assert_mentions(mails[0], &["GPU review: ", "root: 24.0", "uid:70001: 24.0"]);
    assert_mentions(mails[1], &["Hello nobody,", "20.0 GPU-hours", "What to do"]);
    assert!(!mails[1].contains("root"), "{}", mails[1]);
}
