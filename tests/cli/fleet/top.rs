//! `top DIR` on made-up trees.

use serde_json::json;

use super::*;
use crate::top::terminal::Terminal;

const LEFT: &str = "\x1b[D";
const RIGHT: &str = "\x1b[C";
const DOWN: &str = "\x1b[B";
const PAGE_UP: &str = "\x1b[5~";
const END: &str = "\x1b[F";

#[test]
fn a_hundred_gpus_and_their_users_fit_80_by_24_however_they_are_spread() {
    for (hosts, each) in [(13, 8), (25, 4), (50, 2), (100, 1), (7, 16)] {
        let tree = Tree::new();
        for number in 0..hosts {
            let mut node = tree.node(&format!("g{number:02}.lab.example"), each, -10..0, 5);
            for gpu in 0..each {
                node.work(gpu, -10..0, &format!("u{:03}", number * each + gpu), 99.0);
            }
        }
        let mut parts: Vec<_> = (0..hosts * each).map(|number| format!("█u{number:03}")).collect();
        parts.extend((0..hosts).map(|number| format!("g{number:02} ")));
        parts.push("q quits".to_owned());
        let terminal = Terminal::run(&mut tree.command("top"));
        terminal.wait_for_text(&parts.iter().map(String::as_str).collect::<Vec<_>>());
    }
}

#[test]
fn more_hosts_than_fit_scroll() {
    let tree = Tree::new();
    (0..30).for_each(|number| drop(tree.live(&format!("n{number:02}"), 8)));
    let mut terminal = Terminal::run(&mut tree.command("top"));
    terminal.wait_for_text(&["240 free", "n00", "↓ 10 more"]);
    terminal.wait_until_taken();
    terminal.press(&DOWN.repeat(12));
    terminal.wait_for_text(&["GPU 7", "n29", "↑ 10 and ↓ 0"]);
    terminal.press("q");
    assert!(terminal.wait_for_exit().success());
    terminal.wait_until_restored();
}

#[test]
fn each_gpu_says_who_has_it_and_only_those_known_to_be_free_are() {
    let tree = Tree::new();
    let mut node = tree.live("a", 8);
    node.work(0, -HOUR..0, "ada", 97.0).work(1, -30..0, "ben", 0.0).reserve(2, -HOUR..0, "cyd");
    node.lose(3, -10).work(4, -HOUR..0, "dev", 100.0).work(5, -HOUR..0, "eve", 50.0);
    node.change(4, -20..0, |row| row.memory_util_pct = Some(0.0));
    // Its process ended in the last row, and so did the next one's reservation.
    node.rows.processes.last_mut().unwrap().running = Some(0);
    node.change(5, -5..0, |row| row.memory_used_mib = Some(0.0));
    node.reserve(6, -HOUR..0, "fay").rows.reservations.last_mut().unwrap().duration_s = Some(9.0);
    node.change(7, -5..0, |row| row.process_count = Some(1));
    drop(node);
    tree.node("dead", 2, -3 * HOUR..-2 * HOUR, 5).work(0, -3 * HOUR..0, "gus", 50.0);

    let text = tree.run("top").expect_code(0).stdout;
    assert_eq!(line(&text, "a"), "a █ada _ben ·cyd lost !dev free free _?");
    assert_eq!(line(&text, "dead"), format!("dead silent since {}", tree.time(-2 * HOUR, "%F %R")));
    assert_mentions(&text, &["2 busy, 3 idle, 2 free", "1 faulty", "1 silent host", "2 × L40S"]);

    let detail = tree.run("top --host a").expect_code(0).stdout;
    assert_mentions(
        &detail,
        &["Free: GPU 5,6", "python ada.py", ">30m", "reserved cyd", "spinning 20m"],
    );
    let json = tree.run("top --json").expect_code(0).json();
    let (gpu, dead) = (&host(&json, "a")["gpus"][1], host(&json, "dead"));
    assert_eq!(
        (&gpu["processes"][0]["user"], &gpu["processes"][0]["idle_s"]),
        (&json!("ben"), &json!(1800.0))
    );
    assert_eq!((&dead["silent"], &dead["gpus"][1]["free"]), (&json!(true), &json!(false)));
    let chosen = tree.run("top --json --gpus 1,2").expect_code(0).json();
    assert_eq!(host(&chosen, "a")["gpus"].as_array().unwrap().len(), 2);
}

#[test]
fn at_gives_the_rows_that_cover_a_moment_in_plain_and_gzipped_files() {
    let tree = Tree::new();
    let mut node = tree.node("a", 2, -2 * DAY..0, 1);
    let moments = [-2 * DAY, -DAY - 1, -DAY, -700, -33, -1];
    moments.iter().for_each(|at| _ = node.work(1, *at..at + 1, &format!("u{at}"), 50.0));
    drop(node);
    tree.node("gone", 1, -2 * DAY..-DAY, HOUR);
    tree.live("new", 1);
    for at in moments {
        let json =
            tree.run(&format!("top --json --at {}", tree.json_time(at))).expect_code(0).json();
        assert_eq!(host(&json, "a")["timestamp"], tree.json_time(at + 1));
        assert_eq!(host(&json, "a")["gpus"][1]["processes"][0]["user"], format!("u{at}"));
        assert_eq!(host(&json, "gone")["silent"], at > -DAY);
        assert_eq!(json["hosts"].as_array().unwrap().len(), if at < -HOUR { 2 } else { 3 });
    }
}

#[test]
fn the_arrow_keys_step_through_time() {
    let tree = Tree::new();
    tree.node("a", 1, -3 * HOUR..0, 5)
        .work(0, -5..0, "latest", 50.0)
        .work(0, -10..-5, "before", 50.0)
        .work(0, -15..-10, "earlier", 50.0)
        .work(0, -70..-65, "hourago", 50.0);
    tree.live("b", 1);
    for args in ["top", "top --host a"] {
        let terminal = Terminal::run(&mut tree.command(args));
        terminal.wait_until_taken();
        for (key, shown) in [
            ("", ["Now ", "latest"]),
            (LEFT, ["At ", "before"]),
            (LEFT, ["At ", "earlier"]),
            (RIGHT, ["At ", "before"]),
            (PAGE_UP, ["At ", "hourago"]),
            (END, ["Now ", "latest"]),
        ] {
            terminal.press(key);
            terminal.wait_for_text(&shown);
        }
    }
}
