//! A job or the latest run in many days of logs, of which only a few are read.

use model::rows::RunRow;
use serde_json::json;

use super::*;

const DAYS: Range<i64> = -20 * DAY..0;

impl Node<'_> {
    /// One process of Ada's job, with its events.
    fn job(&mut self, job: i64, gpu: i64, minutes: Range<i64>) -> &mut Self {
        let (job, first) = (format!("slurm:{job}"), self.rows.processes.len());
        self.work(gpu, minutes.clone(), "ada", 90.0);
        self.rows.processes[first..].iter_mut().for_each(|row| row.job = job.clone());
        for (minute, what) in [(minutes.start, "started"), (minutes.end, "ended")] {
            self.event(minute, &format!("info process_{what}"), Some(gpu));
            self.rows.events.last_mut().unwrap().job = job.clone();
        }
        self
    }
}

/// One that has had Ben's work since its first day.
fn busy<'a>(tree: &'a Tree, name: &str) -> Node<'a> {
    let mut node = tree.node(name, 3, DAYS, HOUR);
    node.work(2, DAYS, "ben", 90.0).event(DAYS.start, "info started", None);
    node
}

/// Cuts short the file of `processes` of that day of the logs, and dates it just after that day.
fn damage(tree: &Tree, host: &str, day: i64) {
    let path = &Logs::files_of("processes", &tree.path(host))[day as usize];
    let file = fs::File::options().write(true).open(path).unwrap();
    file.set_len(file.metadata().unwrap().len() / 2).unwrap();
    file.set_modified(tree.at(DAYS.start + (day + 2) * DAY).unwrap().into()).unwrap();
}

/// The one run's ID, start, end and hosts, on which `explain` and `runs` must agree.
#[track_caller]
fn found(tree: &Tree, flags: &str) -> Value {
    let json = |verb| tree.run(&format!("{verb} {flags} --format json")).expect_code(0).json();
    let runs = json("runs")["rows"].take();
    assert_eq!(json("explain")["runs"], runs);
    let [run] = &runs.as_array().unwrap()[..] else { panic!("{runs:#}") };
    json!([run["run_id"], run["start"], run["end"], run["hosts"]])
}

fn run_of(tree: &Tree, id: &str, minutes: Range<i64>, hosts: &[&str]) -> Value {
    let [start, end] = [minutes.start, minutes.end].map(|it| tree.time(it, "%FT%T.000Z"));
    json!([id, start, end, hosts])
}

#[test]
fn only_the_days_of_a_job_or_of_the_latest_run_are_read() {
    let (tree, latest) = (Tree::new(), -5 * HOUR..-2 * HOUR);
    busy(&tree, "a").job(1, 0, -9 * DAY..-8 * DAY).job(2, 0, latest.clone());
    damage(&tree, "a", 2);
    tree.run("runs --strict").expect_code(1);
    for verb in ["explain", "runs", "plot"] {
        tree.run(&format!("{verb} --job 1 --strict")).expect_code(0);
        tree.run(&format!("{verb} --last --user ada --strict")).expect_code(0);
    }
    assert_eq!(found(&tree, "--job 1"), run_of(&tree, "slurm:1", -9 * DAY..-8 * DAY, &["a"]));
    assert_eq!(found(&tree, "--last --user ada"), run_of(&tree, "slurm:2", latest, &["a"]));
}

#[test]
fn damage_on_another_host_in_a_jobs_days_is_told() {
    let tree = Tree::new();
    busy(&tree, "a").job(1, 0, -9 * DAY..-8 * DAY);
    drop(busy(&tree, "b"));
    damage(&tree, "b", 11);
    assert_mentions(&tree.run("explain --job 1 --strict").expect_code(1).stderr, &["processes-b"]);
}

#[test]
fn a_run_is_whole_however_far_it_goes_beyond_its_events() {
    let (tree, reserved) = (Tree::new(), -15 * DAY..-3 * DAY);
    busy(&tree, "a").job(770, 0, -9 * DAY..-9 * DAY + HOUR);
    busy(&tree, "b").reserve(0, reserved.clone(), "ada");
    let whole = run_of(&tree, "slurm:770", reserved, &["a", "b"]);
    assert_eq!(
        [found(&tree, "--job 770"), found(&tree, "--last --user ada")],
        [whole.clone(), whole]
    );
    assert_eq!(found(&tree, "--last --user ben --host a")[1], tree.time(DAYS.start, "%FT%T.000Z"));
}

#[test]
fn a_job_that_was_queued_again_keeps_its_first_time_with_or_without_events() {
    for lost in [0, 3, 5] {
        let tree = Tree::new();
        let mut node = busy(&tree, "a");
        node.job(1, 0, -12 * DAY..-11 * DAY).job(1, 1, -5 * HOUR..-HOUR);
        node.rows.events.drain(..lost);
        drop(node);
        let whole = run_of(&tree, "slurm:1", -12 * DAY..-HOUR, &["a"]);
        assert_eq!(
            [found(&tree, "--job 1"), found(&tree, "--last --user ada")],
            [whole.clone(), whole]
        );
    }
}

#[test]
fn a_try_that_has_only_reserved_is_found_without_an_event() {
    let tree = Tree::new();
    busy(&tree, "a").job(770, 0, -12 * DAY..-11 * DAY).reserve(0, -5 * DAY..-4 * DAY, "ada");
    assert_eq!(found(&tree, "--job 770"), run_of(&tree, "slurm:770", -12 * DAY..-4 * DAY, &["a"]));
}

#[test]
fn a_number_that_comes_round_for_another_user_is_another_run() {
    for host in ["a", "b"] {
        let (tree, later) = (Tree::new(), -5 * HOUR..-2 * HOUR);
        let mut nodes = [busy(&tree, "a"), busy(&tree, "b")];
        nodes[0].job(1, 0, -9 * DAY..-8 * DAY);
        let node = &mut nodes[usize::from(host == "b")];
        let first = node.rows.processes.len();
        node.job(1, 1, later.clone());
        node.rows.processes[first..].iter_mut().for_each(|row| row.user = "cho".into());
        drop(nodes);
        assert_eq!(found(&tree, "--last --user cho"), run_of(&tree, "slurm:1", later, &[host]));
        let earlier = run_of(&tree, "slurm:1", -9 * DAY..-8 * DAY, &["a"]);
        assert_eq!(found(&tree, "--last --user ada"), earlier);
    }
}

#[test]
fn an_arrays_number_finds_its_tasks_of_other_days() {
    let tree = Tree::new();
    let mut node = busy(&tree, "a");
    node.job(51, 0, -12 * DAY..-11 * DAY).job(50, 0, -5 * HOUR..-HOUR);
    let tasks = node.rows.processes.iter().filter(|row| row.user == "ada").map(|row| RunRow {
        timestamp: row.timestamp,
        interval_start: row.interval_start,
        host: row.host.clone(),
        run_id: row.job.clone(),
        job: row.job.clone(),
        array_task: format!("slurm:50_{}", i64::from(row.job == "slurm:50")),
        duration_s: row.duration_s,
        ..RunRow::default()
    });
    node.rows.runs = tasks.collect();
    drop(node);
    let count = |flags| tree.run(flags).expect_code(0).json()["rows"].as_array().unwrap().len();
    assert_eq!(
        [count("runs --job 50 --format json"), count("runs --job 51 --format json")],
        [2, 1]
    );
}
