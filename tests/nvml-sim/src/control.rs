//! The side of the simulator that a test holds.

use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::{env, fs, io};

use crate::counters::monotonic_ns;
use crate::shared::{Shared, Usage};
use crate::version::Version;
use crate::{Scenario, api};

/// Steers every process that loads [`library`](Self::library) with `$NVML_SIM` set to
/// [`scenario_path`](Self::scenario_path).
pub struct Simulator {
    scenario_path: PathBuf,
    library: PathBuf,
    scenario: Mutex<Scenario>,
    shared: Shared,
}

impl Simulator {
    /// Keeps its files in `directory`. The scenario's driver version decides the library's symbols.
    pub fn new(directory: &Path, mut scenario: Scenario) -> io::Result<Self> {
        let scenario_path = directory.join("scenario.json");
        scenario.counted_at_ns = Some(monotonic_ns());
        let simulator = Self {
            library: library_for(Version::parse(&scenario.driver_version), directory)?,
            shared: Shared::beside(&scenario_path)?,
            scenario: Mutex::new(scenario),
            scenario_path,
        };
        simulator.change(|_| ())?;
        Ok(simulator)
    }

    pub fn library(&self) -> &Path {
        &self.library
    }

    pub fn scenario_path(&self) -> &Path {
        &self.scenario_path
    }

    /// The scenario as of the last change.
    pub fn scenario(&self) -> Scenario {
        self.scenario.lock().expect("an earlier change panicked").clone()
    }

    /// Every call that starts after this returns sees the edit.
    pub fn change(&self, edit: impl FnOnce(&mut Scenario)) -> io::Result<()> {
        let mut scenario = self.scenario.lock().expect("an earlier change panicked");
        self.shared.publish(monotonic_ns(), |now_ns| {
            scenario.count_until(now_ns);
            edit(&mut scenario);
            scenario.settle();
            let draft = self.scenario_path.with_extension("draft");
            fs::write(&draft, serde_json::to_vec(&*scenario)?)?;
            fs::rename(draft, &self.scenario_path)
        })
    }

    /// The use so far of all functions whose names contain `function`.
    pub fn usage(&self, function: &str) -> Usage {
        self.shared.usage(function)
    }

    /// How many calls have met [`HangForever`](crate::Effect::HangForever).
    pub fn stuck_calls(&self) -> u64 {
        self.shared.stuck_calls()
    }
}

/// Cargo builds the shared library beside the test binary that depends on this crate.
fn library_for(version: Version, directory: &Path) -> io::Result<PathBuf> {
    let built = env::current_exe()?.with_file_name("libnvml_sim.so");
    let mut absent = api::functions().filter(|name| !version.exports(name)).peekable();
    if absent.peek().is_none() {
        return fs::canonicalize(built);
    }
    let mut image = fs::read(built)?;
    for name in absent {
        // The dynamic string table comes first in the file. A misspelt symbol cannot be found.
        let entry = format!("\0{name}\0");
        let at = image.windows(entry.len()).position(|bytes| bytes == entry.as_bytes());
        image[at.ok_or_else(|| io::Error::other(format!("{name} is not exported")))? + 1] = b'x';
    }
    let copy = directory.join("libnvidia-ml.so.1");
    fs::write(&copy, image)?;
    Ok(copy)
}
