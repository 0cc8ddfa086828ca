//! The findings that blame someone, and the cases in which they must not.

use model::rows::ReservationRow;

use super::scene::*;
use crate::support::*;

fn kinds(programs: &[Program]) -> String {
    Scene::of(programs).write().kinds("--user ada")
}

#[test]
fn short_runs_loading_and_pauses_are_not_waste() {
    assert_eq!(kinds(&[Program { minutes: 100..104, util_pct: |_| 0.0, ..TRAINING }]), "");
    let loads = |age| if age < 12 { 0.0 } else { 90.0 };
    assert_eq!(kinds(&[Program { minutes: 100..118, util_pct: loads, ..TRAINING }]), "");
    let evaluates = |age| if age % 60 >= 42 { 0.0 } else { 90.0 };
    assert_eq!(kinds(&[Program { minutes: 0..300, util_pct: evaluates, ..TRAINING }]), "");
}

#[test]
fn a_hang_is_idle_time_and_not_low_activity_as_well() {
    let hangs = |age| if age < 20 { 90.0 } else { 0.0 };
    let site = Scene::of(&[Program { minutes: 100..240, util_pct: hangs, ..TRAINING }]).write();
    assert_eq!(site.kinds(""), "idle 0");
    let finding = &site.json("--job 4242")["findings"][0];
    assert_eq!(finding["gpu_hours"], 2.0);
    assert_mentions(finding["message"].as_str().unwrap(), &["02:00 to 04:00", "40.0 GiB"]);
}

#[test]
fn an_idle_helper_beside_a_working_process_of_the_same_run_is_not_idle() {
    let helper = Program { pid: 101, util_pct: |_| 0.0, mib: |_| 20_000.0, ..TRAINING };
    assert_eq!(kinds(&[TRAINING, helper.clone()]), "");
    assert_eq!(kinds(&[Program { job: 0, ..TRAINING }, Program { job: 0, ..helper.clone() }]), "");
    let stranger = Program { user: "ben", job: 0, ..TRAINING };
    assert_eq!(kinds(&[stranger, helper]), "idle 0, neighbour 0");
}

#[test]
fn an_unknown_figure_accuses_no_one() {
    let mut scene = Scene::of(&[Program { util_pct: |_| 0.0, mib: |_| 2000.0, ..TRAINING }]);
    scene.change_gpu(0, 0..300, |row| row.gpu_util_pct = None);
    for row in &mut scene.rows.processes {
        (row.idle_time_s, row.sm_util_pct) = (None, None);
    }
    assert_eq!(scene.write().kinds(""), "");
    assert_mentions(&scene.write().text("--job 4242"), &["no utilization to judge waste by"]);

    let mut scene = Scene::of(&[Program { util_pct: |_| 9.0, mib: |_| 2000.0, ..TRAINING }]);
    assert_eq!(scene.write().kinds(""), "low_activity 0, oversized 0");
    for row in &mut scene.rows.processes {
        (row.gpu_memory_mib, row.gpu_memory_max_mib) = (None, None);
    }
    assert_eq!(scene.write().kinds(""), "low_activity 0");
}

#[test]
fn transcoding_is_work_though_the_cores_rest() {
    let mut scene = Scene::of(&[Program { util_pct: |_| 4.0, mib: |_| 2000.0, ..TRAINING }]);
    scene.change_gpu(0, 0..300, |row| row.encoder_util_pct = Some(85.0));
    assert_eq!(scene.write().kinds(""), "");
}

#[test]
fn a_jobs_memory_is_the_sum_over_its_processes() {
    let rank = |pid| Program { pid, util_pct: |_| 3.0, mib: |_| 7680.0, ..TRAINING };
    let mut scene = Scene::of(&[100, 101, 102, 103].map(rank));
    assert_eq!(scene.write().kinds("--job 4242"), "low_activity 0");
    assert_eq!(scene.write().json("--job 4242")["gpus"][0]["peak_gpu_memory_mib"], 30_720.0);
    // As a spreadsheet might have sorted them, and with no figure of the GPU's to fall back on.
    scene.rows.processes.sort_by_key(|row| row.pid);
    scene
        .change_gpu(0, 0..300, |row| (row.memory_used_mib, row.memory_used_max_mib) = (None, None));
    assert_eq!(scene.write().kinds("--job 4242"), "low_activity 0");
}

#[test]
fn only_a_steady_climb_is_memory_growth() {
    let with = |mib| kinds(&[Program { minutes: 0..300, mib, ..TRAINING }]);
    assert_eq!(with(|age| 20_000.0 + 40.0 * age as f64), "memory_growth 0");
    assert_eq!(with(|age| 20_000.0 + 100.0 * (age - 150).max(0) as f64), "memory_growth 0");
    assert_eq!(with(|age| f64::min(500.0 * age as f64, 81e3)), "memory_full 0, memory_growth 0");
    assert_eq!(with(|age| 20_000.0 + 15_000.0 * (age / 110) as f64), "");
    assert_eq!(with(|age| 20_000.0 + 600.0 * (age % 50) as f64), "");
    assert_eq!(with(|age| 6000.0 * age.min(9) as f64), "");
}

#[test]
fn a_job_that_never_opened_its_gpu_is_found_by_its_reservation() {
    let with_unused = |unused_time_s| {
        let mut scene = Scene::of(&[Program { minutes: 0..0, ..TRAINING }]);
        for gpu in &scene.rows.gpus[60..180] {
            scene.rows.reservations.push(ReservationRow {
                timestamp: gpu.timestamp,
                interval_start: gpu.interval_start,
                host: gpu.host.clone(),
                gpu_index: gpu.gpu_index,
                gpu_uuid: gpu.gpu_uuid.clone(),
                owner: "ada".into(),
                job: "slurm:4242".into(),
                duration_s: Some(60.0),
                reserved_time_s: Some(60.0),
                unused_time_s,
                ..ReservationRow::default()
            });
        }
        scene.write()
    };
    let finding = &with_unused(Some(60.0)).json("--job 4242")["findings"][0];
    assert_eq!([&finding["kind"], &finding["user"]], ["unused_gpu", "ada"]);
    assert_eq!(finding["gpu_hours"], 2.0);
    assert_eq!(with_unused(None).kinds("--job 4242"), "");
}

#[test]
fn a_leak_is_found_late_or_in_steps_and_ends_with_the_run() {
    let with = |mib| Scene::of(&[Program { minutes: 0..300, mib, ..TRAINING }]).write();
    let late = with(|age| 20_000.0 + 500.0 * (age - 230).max(0) as f64);
    assert_eq!(late.kinds(""), "memory_growth 0");
    assert_eq!(late.json("")["findings"][0]["to"], "2026-03-01T05:00:00.000Z");
    assert_eq!(with(|age| 10_000.0 + 12_000.0 * (age / 60) as f64).kinds(""), "memory_growth 0");
}

#[test]
fn a_peak_in_the_last_row_has_its_time() {
    let mut scene = Scene::of(&[TRAINING]);
    let last = scene.rows.processes.last_mut().unwrap();
    (last.running, last.duration_s, last.gpu_memory_max_mib) = (Some(0), Some(20.0), Some(81e3));
    assert_eq!(scene.write().json("")["findings"][0]["to"], "2026-03-01T03:11:20.000Z");
}

#[test]
fn hours_of_low_activity_are_found_after_a_busy_start() {
    let util_pct = |age| if age < 120 { 95.0 } else { 5.0 };
    let site = Scene::of(&[Program { minutes: 0..300, util_pct, ..TRAINING }]).write();
    assert_eq!(site.kinds(""), "low_activity 0");
    assert_eq!(site.json("")["findings"][0]["gpu_hours"], 3.0);
}

#[test]
fn a_light_stage_and_a_bare_context_are_excused_by_the_work_on_another_gpu() {
    let other = Program { gpu: 1, ..TRAINING };
    assert_eq!(kinds(&[TRAINING, Program { util_pct: |_| 22.0, ..other.clone() }]), "");
    assert_eq!(
        kinds(&[TRAINING, Program { util_pct: |_| 5.0, ..other.clone() }]),
        "low_activity 1"
    );
    let context = Program { util_pct: |_| 0.0, mib: |_| 400.0, ..other };
    assert_eq!(kinds(&[TRAINING, context.clone()]), "idle 1");
    assert_eq!(kinds(&[Program { job: 0, ..TRAINING }, Program { job: 0, ..context }]), "");
}

#[test]
fn waiting_for_a_slow_or_failed_gpu_is_not_the_users_waste() {
    let mut scene = Scene::of(&[TRAINING, Program { gpu: 1, util_pct: |_| 10.0, ..TRAINING }]);
    scene.overheat(0, 100..192);
    assert_eq!(scene.write().kinds(""), "straggler 0, throttled 0");

    let util_pct = |age| if age < 30 { 90.0 } else { 0.0 };
    let hung = Program { gpu: 1, minutes: 100..280, util_pct, ..TRAINING };
    let mut scene = Scene::of(&[Program { minutes: 100..130, ..TRAINING }, hung]);
    scene.add_xid(0, 130, 79);
    let text = scene.write().text("");
    let order = [
        "2 findings. ",
        "Trouble with the machines",
        "Fault",
        "\nada\n",
        "Idle",
        "not the program",
    ];
    assert!(order.map(|part| text.find(part).expect(&text)).is_sorted(), "{text}");
}

#[test]
fn having_a_neighbour_puts_no_hours_at_stake() {
    let busy = Program { minutes: 0..240, mib: |_| 9000.0, ..TRAINING };
    let idle = Program { user: "ben", job: 7, util_pct: |_| 0.0, ..busy.clone() };
    let text = Scene::of(&[busy, idle]).write().text("");
    assert_mentions(&text, &["findings, 2.00 GPU-hours at stake", "ben: 2.00", "\nada\n"]);
}
