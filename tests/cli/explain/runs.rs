//! `gpulogd runs`, and which processes make one run.

use serde_json::{Value, json};

use super::scene::*;
use crate::support::*;

fn listed(site: &Site, flags: &str) -> Vec<Value> {
    let json = run(site.command("runs", flags).arg("--format=json")).expect_code(0).json();
    json["rows"].as_array().unwrap().clone()
}

fn gpu_counts(site: &Site, flags: &str) -> Vec<i64> {
    listed(site, flags).iter().map(|run| run["gpu_count"].as_i64().unwrap()).collect()
}

fn script(gpu: i64) -> Program {
    Program { job: 0, gpu, pid: 100 + 10 * gpu, minutes: 100..160, ..TRAINING }
}

#[test]
fn a_launchers_ranks_are_one_run_with_its_figures_and_its_ending() {
    let (ranks, later) = ([script(0), script(1)], Program { minutes: 200..300, ..script(2) });
    let mut scene = Scene::of(&[ranks[0].clone(), ranks[1].clone(), later.clone()]);
    scene.add_run(&[later], |_, row| row.running = Some(1));
    scene.add_run(&ranks, |_, row| row.name = "bs8".into());
    scene.end_run("failed", 3);
    let site = scene.write();
    let runs = listed(&site, "");
    let expected = json!({
        "run_id": "run:0a1b2c3d-99-7", "name": "bs8", "user": "ada", "command": "torchrun ada.py",
        "hosts": ["node-07"], "gpu_count": 2, "start": "2026-03-01T01:40:00.000Z",
        "end": "2026-03-01T02:40:00.000Z", "running": 0, "gpu_hours": 2.0, "mean_util_pct": 97.0,
        "peak_gpu_memory_mib": 40960.0, "peak_ram_mib": 8192.0, "cpu_hours": 2.0,
        "energy_kwh": 1.2, "ending": "failed", "exit_code": 3
    });
    assert_eq!(runs[0], expected);
    assert_eq!(json!([runs[1]["running"], runs[1]["ending"]]), json!([1, null]));
    let table = run(&mut site.command("runs", "")).expect_code(0).stdout;
    assert_mentions(&table, &["\n99 ", "bs8", "failed (3)", "running", "torchrun ada.py"]);
    let csv = run(&mut site.command("runs", "--format csv")).expect_code(0).stdout;
    assert_mentions(&csv, &["run_id,name,user,command,hosts,gpu_count,", ",1.2,failed,3\n"]);
    assert_eq!([gpu_counts(&site, "--gpus 1"), gpu_counts(&site, "--pid 120")], [[2], [1]]);
    let none = run(&mut site.command("runs", "--user ben")).expect_code(0);
    assert_mentions(&none.stderr, &["no rows match --user ben"]);
}

#[test]
fn a_run_whose_processes_are_not_in_the_logs_has_unknown_gpus() {
    let mut scene = Scene::default();
    scene.add_run(&[TRAINING], |_, _| {});
    let site = scene.write();
    assert_eq!(
        json!([listed(&site, "")[0]["gpu_count"], listed(&site, "")[0]["gpu_hours"]]),
        json!([null, null])
    );
    assert_mentions(&run(&mut site.command("explain", "")).stderr, &["none of its processes"]);
}

#[test]
fn a_job_on_two_hosts_is_one_run_and_ended_as_its_worst_host_did() {
    let ranks = [TRAINING, Program { gpu: 4, ..TRAINING }];
    let mut scene = Scene::of(&ranks);
    scene.add_run(&ranks[..1], |_, _| {});
    scene.end_run("signal", 143);
    scene.add_run(&ranks[1..], |_, row| row.ram_max_mib = Some(9000.0));
    scene.end_run("oom_kill", 137);
    let [job] = &listed(&scene.write(), "")[..] else { panic!("not one run") };
    let figures = json!([job["run_id"], job["hosts"], job["peak_ram_mib"], job["ending"]]);
    assert_eq!(figures, json!(["slurm:4242", ["node-07", "node-08"], 9000.0, "oom_kill"]));
}

#[test]
fn without_the_table_only_alike_processes_that_started_together_are_one_run() {
    let mut scene = Scene::of(&[script(0), script(1), Program { minutes: 130..160, ..script(2) }]);
    scene.set_command(100, "python train.py --local-rank=0");
    scene.set_command(110, "/env/bin/python3 /home/ada/train.py --local-rank=1");
    scene.set_command(120, "python train.py --local-rank=2");
    assert_eq!(gpu_counts(&scene.write(), ""), [2, 1]);
    assert_eq!(listed(&scene.write(), "")[0]["cpu_hours"], json!(null));
    scene.set_command(110, "python train.py --local-rank=1 --lr 0.1");
    assert_eq!(gpu_counts(&scene.write(), ""), [1, 1, 1]);
}

#[test]
fn the_table_decides_even_where_it_lists_a_process_late() {
    let mut scene = Scene::of(&[script(0), script(1), script(2)]);
    scene.add_run(&[script(0)], |_, _| {});
    scene.add_run(&[script(1), script(2)], |age, row| {
        row.pids.truncate(if age == 0 { 7 } else { 99 })
    });
    assert_eq!(
        [100, 110].map(|pid| gpu_counts(&scene.write(), &format!("--pid {pid}"))),
        [[1], [2]]
    );
}
