use std::collections::HashSet;
use std::fs::{self, File};
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use nvml_sim::{Effect, Gpu, SCENARIO_VARIABLE, Sampling, Scenario, Simulator};
use tempfile::TempDir;

use super::{Logs, ProcRoot, Recorder, Row, wait_until};

/// The `--host` of a recorder, unless a test gives another.
pub const HOST: &str = "node1";

/// The binary, free of any settings in the environment of whoever runs the tests.
pub fn gpulogd() -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_gpulogd"));
    let settings = std::env::vars_os().map(|(name, _)| name);
    for name in settings.filter(|name| name.to_string_lossy().starts_with("GPULOGD_")) {
        command.env_remove(name);
    }
    // Nor may it find the list of GPUs of a Slurm that is installed here.
    command.env("SLURM_CONF", "/nonexistent/slurm.conf");
    command.env_remove("LOGS_DIRECTORY").env_remove("NOTIFY_SOCKET").stdin(Stdio::null());
    command
}

/// A simulated driver and a scratch directory. Declare it before what runs on it.
pub struct Machine {
    simulator: Simulator,
    directory: TempDir,
}

impl Machine {
    pub fn new(scenario: Scenario) -> Self {
        let directory = TempDir::new().unwrap();
        File::create(directory.path().join("kmsg")).unwrap();
        Self { simulator: Simulator::new(directory.path(), scenario).unwrap(), directory }
    }

    pub fn with_gpus(count: usize) -> Self {
        Self::new(Scenario::with_gpus(count))
    }

    /// One GPU, set up by `edit`.
    pub fn with_gpu(edit: impl FnOnce(&mut Gpu)) -> Self {
        let machine = Self::with_gpus(1);
        machine.change_gpu(0, edit);
        machine
    }

    /// For tests of arithmetic: the driver gives every process its exact utilization at once.
    pub fn sampled_exactly(self) -> Self {
        self.change(|scenario| scenario.sampling = Sampling::Exact);
        self
    }

    pub fn change(&self, edit: impl FnOnce(&mut Scenario)) {
        self.simulator.change(edit).unwrap();
    }

    pub fn change_gpu(&self, index: usize, edit: impl FnOnce(&mut Gpu)) {
        self.change(|scenario| edit(&mut scenario.gpus[index]));
    }

    pub fn gpu(&self, index: usize) -> Gpu {
        self.simulator.scenario().gpus.swap_remove(index)
    }

    /// Calls begun so far of the NVML functions whose names contain `function`.
    pub fn calls(&self, function: &str) -> u64 {
        self.simulator.usage(function).calls
    }

    /// Returns once `function` has been called `count` more times.
    #[track_caller]
    pub fn wait_for_calls(&self, function: &str, count: u64) {
        let target = self.calls(function) + count;
        wait_until(&format!("{count} calls of {function}"), || self.calls(function) >= target);
    }

    /// Returns once a whole poll of every GPU has seen the present scenario.
    #[track_caller]
    pub fn wait_for_poll(&self) {
        let gpus = self.simulator.scenario().gpus.len() as u64;
        self.wait_for_calls("GetMemoryInfo", 3 * gpus);
    }

    /// Makes every call block for good, and returns once one has.
    #[track_caller]
    pub fn hang_driver(&self) {
        self.change(|scenario| scenario.faults.push(Effect::HangForever.everywhere()));
        wait_until("a call to hang", || self.simulator.stuck_calls() > 0);
    }

    pub fn library(&self) -> &Path {
        self.simulator.library()
    }

    /// A path in the scratch directory, which is also the working directory of its commands.
    pub fn path(&self, name: &str) -> PathBuf {
        self.directory.path().join(name)
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) -> PathBuf {
        fs::write(self.path(name), content).unwrap();
        self.path(name)
    }

    /// Renames a file into place that only its owner may write.
    pub fn write_as_scheduler(&self, name: &str, content: &str) {
        let (draft, path) = (self.write("scheduler-draft", content), self.path(name));
        fs::set_permissions(&draft, fs::Permissions::from_mode(0o644)).unwrap();
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::rename(draft, path).unwrap();
    }

    /// For a recorder with `--reservations-dir jobs`.
    pub fn write_job_file(&self, name: &str, content: &str) {
        self.write_as_scheduler(&format!("jobs/{name}"), content);
    }

    pub fn log_dir(&self) -> PathBuf {
        self.path("logs")
    }

    pub fn logs(&self) -> Logs {
        Logs::read(&self.log_dir())
    }

    /// An empty stand-in for `/proc`, to pass as `--proc-root proc`.
    pub fn proc_root(&self) -> ProcRoot {
        ProcRoot::create(self.path("proc"))
    }

    /// Appends a record to the stand-in for `/dev/kmsg`.
    pub fn log_to_kernel(&self, record: &str) {
        let mut file = File::options().append(true).open(self.path("kmsg")).unwrap();
        file.write_all(format!("{record}\n").as_bytes()).unwrap();
    }

    /// `gpulogd ARGS --nvml-library SIMULATOR`. Add a command for `time` afterwards.
    pub fn command(&self, args: &[&str]) -> Command {
        let mut command = gpulogd();
        command.args(args).current_dir(self.directory.path());
        if !args.contains(&"--nvml-library") {
            command.arg("--nvml-library").arg(self.library());
        }
        command.env(SCENARIO_VARIABLE, self.simulator.scenario_path());
        command
    }

    /// The recorder's command. Unless `args` differ, it writes a row to `log_dir` every 100 ms.
    pub fn record_command(&self, args: &[&str]) -> Command {
        let mut command = self.command(args);
        let given = |flag| args.contains(&flag);
        for (flag, value) in [("--log-dir", "logs"), ("--host", HOST), ("--kmsg", "kmsg")] {
            if !given(flag) {
                command.args([flag, value]);
            }
        }
        if !["--interval", "--schedule", "--config"].into_iter().any(given) {
            command.args(["--interval", "100ms"]);
        }
        command
    }

    /// Starts the recorder and waits for its first row.
    #[track_caller]
    pub fn record(&self, args: &[&str]) -> Recorder {
        self.record_with(&mut self.record_command(args))
    }

    /// As `record`, for a command that the test has adjusted.
    #[track_caller]
    pub fn record_with(&self, command: &mut Command) -> Recorder {
        let timestamp = |row: &Row| row.text("timestamp").to_owned();
        let earlier: HashSet<_> = self.logs().gpus.iter().map(timestamp).collect();
        let recorder = Recorder::start(command, self.log_dir());
        recorder.wait_for("the first row", |logs| {
            logs.gpus.iter().map(timestamp).find(|time| !earlier.contains(time))
        });
        recorder
    }

    pub fn start_recorder(&self, args: &[&str]) -> Recorder {
        Recorder::start(&mut self.record_command(args), self.log_dir())
    }

    /// Records `count` rows for each GPU, and returns the logs of that finished run.
    #[track_caller]
    pub fn record_rows(&self, count: usize, args: &[&str]) -> Logs {
        self.start_recorder(&[args, &["--count", &count.to_string()]].concat()).finish()
    }
}
