//! `status --all` on trees that have no lock files.

use serde_json::json;

use super::*;

#[test]
fn a_month_of_100_gpus_shows_every_problem_of_a_host_worst_first() {
    let tree = Tree::month();
    let json = tree.run("status --all --json").expect_code(1).json();
    let worst =
        "n04 silent, n09 silent, n03 faulty, n05 attention, n06 attention, n01 ok, n02 ok, n07 ok";
    assert!(states(&json).starts_with(worst), "{}", states(&json));
    assert_eq!(host(&json, "n04")["last_row"], tree.json_time(-12 * DAY));
    assert_eq!(host(&json, "n04")["free_gpu_count"], Value::Null);
    assert_eq!(host(&json, "n03")["attention"][0]["since"], tree.json_time(-2 * DAY));

    let text = tree.run("status --all").expect_code(1).stdout;
    assert_eq!(text.lines().count(), 14, "{text}");
    let since = |minute| format!("since {}", tree.time(minute, "%F %R"));
    for (host, end) in [
        ("n04", format!("12d ago 8 - - - no rows {}", since(-12 * DAY))),
        ("n03", format!("8 7 0 0 gpu_lost on GPU 2 {}", since(-2 * DAY))),
        ("n05", format!("memory_degraded on GPU 1 {}", since(-18 * DAY))),
        ("n06", format!("link_degraded on GPU 3 {}", since(-25 * DAY))),
        ("n01", "ago 8 6 1 1".to_owned()),
        ("n02", "ago 8 7 1 0".to_owned()),
    ] {
        assert!(line(&text, host).ends_with(&end), "{end} in\n{text}");
    }
    assert!(!["ada", "ben", "cyd"].iter().any(|user| format!("{text}{json}").contains(user)));

    // Without --all too, since none of the hosts is this machine.
    assert_eq!(states(&tree.run("status --json").expect_code(1).json()), states(&json));
    tree.run("status --all --host n0[1-2,5]").expect_code(0);
    tree.run("status --all --host n0[1-2,5] --strict").expect_code(1);
    tree.run("status --all --host n1* --strict").expect_code(0);
    tree.run("status --all --host n03").expect_code(1);
}

#[test]
fn a_host_is_silent_after_three_of_its_own_intervals_and_forgotten_after_30_days() {
    let tree = Tree::new();
    tree.node("hourly", 1, -9 * HOUR..-2 * HOUR, HOUR);
    tree.node("hourly-late", 1, -9 * HOUR..-4 * HOUR, HOUR);
    tree.node("quick", 1, -HOUR..-4, 1);
    tree.node("recent", 1, -30 * DAY..-29 * DAY, HOUR);
    tree.node("retired", 1, -32 * DAY..-31 * DAY, HOUR);
    let states = |command: &mut Command| states(&run(command).json());
    let usual = states(&mut tree.command("status --all --json"));
    assert_eq!(usual, "hourly-late silent, quick silent, recent silent, hourly ok");
    let patient = "hourly-late silent, recent silent, hourly ok, quick ok";
    assert_eq!(states(&mut tree.command("status --all --json --silent-after 1h")), patient);
    assert_eq!(
        states(tree.command("status --all --json").env("GPULOGD_SILENT_AFTER", "1h")),
        patient
    );
    assert_eq!(states(&mut tree.command("status --all --json --host retired")), "retired silent");
}

#[test]
fn a_problem_is_followed_back_through_restarts_and_an_xid_names_no_one() {
    let tree = Tree::new();
    let (degraded, started) = ("warning memory_degraded", "info started");
    tree.live("again", 1).event(-20 * DAY, degraded, Some(0)).event(-5 * DAY, started, None).event(
        -5 * DAY + 1,
        degraded,
        Some(0),
    );
    tree.live("mended", 1).event(-20 * DAY, degraded, Some(0)).event(-5 * DAY, started, None);
    tree.live("xid", 1).event(-HOUR, "error xid 48", Some(0)).event(-9, "error xid 48", Some(0));
    tree.live("xid-old", 1).event(-2 * DAY, "error xid 48", Some(0)).event(
        -9,
        "warning xid 13",
        Some(0),
    );
    let json = tree.run("status --all --json").expect_code(0).json();
    assert_eq!(states(&json), "xid attention, again attention, mended ok, xid-old ok");
    assert_eq!(host(&json, "again")["attention"][0]["since"], tree.json_time(-20 * DAY));
    let xids = host(&json, "xid")["attention"].as_array().unwrap();
    assert_eq!((xids.len(), &xids[0]["code"]), (1, &json!(48)));
    assert!(!json.to_string().contains("secret"), "{json}");
}

#[test]
fn only_the_ends_of_the_latest_files_are_read() {
    let tree = Tree::new();
    let mut node = tree.node("a", 8, -2000..0, 1);
    node.work(0, -2000..0, "ada", 90.0);
    let mut text = csv_line::header::<GpuRow>().into_bytes();
    std::mem::take(&mut node.rows.gpus).iter().for_each(|row| csv_line::push_row(&mut text, row));
    drop(node);
    let file = |start: &str| tree.path("a").join(format!("gpus-a-{start}.csv"));
    fs::write(file(&tree.time(-2000, "%Y%m%dT%H%M%SZ")), &text).unwrap();
    fs::write(file("20200101T000000Z"), &text).unwrap();
    fs::remove_file(Logs::files_of("processes", &tree.path("a")).remove(0)).unwrap();
    for args in ["status --all --silent-after 1h", "top", "top --at 10h"] {
        // The shell's count of bytes read takes in those of the children that it has waited for.
        let (command, mut shell) = (tree.command(args), Command::new("sh"));
        shell.args(["-c", r#""$@" > /dev/null && grep rchar /proc/$$/io"#, "sh"]);
        let count = run(shell.arg(command.get_program()).args(command.get_args())).expect_code(0);
        let bytes: usize = count.stdout.trim().trim_start_matches("rchar: ").parse().unwrap();
        assert!((10_000..text.len() / 3).contains(&bytes), "{args}: {bytes} of {}", text.len());
    }
}

#[test]
fn a_large_tree_without_lock_files_says_how_far_back_its_events_were_read() {
    let tree = Tree::new();
    for number in 0..125 {
        let mut node = tree.live(&format!("n{number}"), 1);
        if number < 2 {
            (1..50).for_each(|day| _ = node.event(-day * DAY, "info process_started", Some(0)));
        }
        if number == 1 {
            node.event(-20 * DAY, "info started", None);
        }
    }
    let json = tree.run("status --all --json").expect_code(0).json();
    assert_eq!(host(&json, "n0")["checked_since"], tree.json_time(-32 * DAY));
    assert_eq!(host(&json, "n1")["checked_since"], Value::Null);
    assert_mentions(&tree.run("status --all").stdout, &["may be missing", "lock files"]);
    assert!(!tree.run("status --all --host n0").stdout.contains("may be missing"));
}

#[test]
fn damage_at_the_end_of_a_file_hides_no_gpu() {
    let tree = Tree::new();
    for name in ["torn", "zeros", "text"] {
        tree.node(name, 4, -HOUR..0, 10);
        let mut file = Logs::files_of("gpus", &tree.path(name)).pop().unwrap();
        let mut text = Logs::content(&file).unwrap();
        match name {
            "torn" => text.truncate(text.len() - 250),
            "zeros" => text.extend([0; 50_000]),
            _ => text.extend(b"2026-01-01,\"\xff\nnotes\n"),
        }
        fs::remove_file(&file).unwrap();
        file = file.to_str().unwrap().trim_end_matches(".gz").into();
        fs::write(file, text).unwrap();
    }
    fs::write(
        tree.path("text").join(format!("gpus-text-{}.csv.gz", tree.time(0, "%Y%m%dT%H%M%SZ"))),
        b"\x1f\x8b?",
    )
    .unwrap();
    let text = tree.run("status --all").expect_code(0).stdout;
    for name in ["torn", "zeros", "text"] {
        assert!(line(&text, name).ends_with("ago 4 4 0 0"), "{text}");
    }
}

#[test]
fn a_clock_that_is_ahead_is_told_and_one_that_once_was_hides_nothing() {
    let tree = Tree::new();
    tree.node("ahead", 1, 0..2 * HOUR, 5);
    tree.node("once", 1, 900 * DAY..900 * DAY + 5, 5);
    tree.node("once", 1, -9 * HOUR..-8 * HOUR, 5);
    let json = tree.run("status --all --json").expect_code(1).json();
    assert_eq!(states(&json), "once silent, ahead attention");
    assert_eq!(host(&json, "ahead")["attention"][0]["event"], "clock_ahead");
}

#[test]
fn mistakes_get_their_remedy() {
    let tree = Tree::new();
    for verb in ["status --all", "top"] {
        assert_mentions(&tree.run(verb).expect_code(1).stderr, &["no files of a recorder"]);
        let absent = run(&mut in_tree(&tree.path("absent"), verb)).expect_code(1);
        assert_mentions(&absent.stderr, &["cannot read", "absent"]);
    }
    tree.live("a", 1);
    for verb in ["status --all", "top"] {
        assert_mentions(&tree.run(&format!("{verb} --host b")).expect_code(1).stderr, &["has a"]);
        tree.run(&format!("{verb} --host n[")).expect_code(2);
        let bad = run(tree.command(verb).env("GPULOGD_SILENT_AFTER", "soon")).expect_code(2);
        assert_mentions(&bad.stderr, &["GPULOGD_SILENT_AFTER", "duration"]);
    }
    assert_mentions(&tree.run("top --at 9d").expect_code(1).stderr, &["a later time"]);
    assert_mentions(&tree.run("top --at 2999-01-01").expect_code(2).stderr, &["future"]);
    tree.run("top --demo").expect_code(2);
}
