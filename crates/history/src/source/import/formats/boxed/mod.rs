//! The boxed table of plain `nvidia-smi`, alone or in a loop, with its list of processes.

mod box_line;

use std::collections::BTreeMap;

use self::box_line::{BoxLine, ProcessLine};
use crate::source::import::format::{FileState, Format, OtherLine, Parsed, Recognition};
use crate::source::import::series::intervals::MOST_PROCESSES;
use crate::source::import::series::observation::{
    About, Draft, LineTime, Measure, Measurements, Observation, TimeSource, is_graphics,
};
use crate::source::import::text::TextLine;
use crate::source::log_lines::CUT_SHORT;
use model::rows::Table;
use model::text::clean;

/// Past this many labels they are not those of machines, and the open tables are closed.
const MOST_HOSTS: usize = 4096;

pub fn recognise(line: &str) -> Recognition {
    if starts_a_table(line) {
        Recognition::Yes(Box::<BoxedLog>::default())
    } else {
        Recognition::No
    }
}

pub fn starts_a_table(line: &str) -> bool {
    // `nvidia-smi | grep Default` leaves only the readings.
    matches!(
        box_line::parse(line),
        Some((_, BoxLine::Banner { .. } | BoxLine::Readings { has_compute_mode: true, .. }))
    )
}

pub fn is_in_a_box(line: &str) -> bool {
    line.contains("+---") || line.matches('|').count() >= 2
}

#[derive(Default)]
struct BoxedLog {
    /// By the label before their lines, since `pdsh` and `srun --label` mix several machines'.
    tables: BTreeMap<String, OpenTable>,
    /// Whether any line has named a GPU, so that readings without such a line have lost it.
    names_its_gpus: bool,
    /// The clock's block at the last banner. If it has moved on, the table has a date of its own.
    block_at_banner: Option<u32>,
}

/// A table, as far as it has been read. Its GPUs wait for the list of processes below them.
#[derive(Default)]
struct OpenTable {
    driver: String,
    /// `None` without a banner, or without a date above that.
    time: Option<LineTime>,
    /// The GPU whose readings come next.
    named: Option<Draft>,
    gpus: Vec<(Observation, Option<Vec<Observation>>)>,
}

impl Format for BoxedLog {
    fn tables(&self) -> Vec<Table> {
        About::Both.tables()
    }

    fn read(&mut self, line: TextLine<'_>, file: &mut FileState<'_>) -> Result<(), String> {
        if line.text.contains('\x1b') {
            // It comes back without them.
            return Err("it has a terminal's codes".to_owned());
        }
        let Some((before, parsed)) = box_line::parse(line.text) else {
            return Err(if line.unterminated { CUT_SHORT } else { "it is torn" }.to_owned());
        };
        if line.unterminated && !line.text.trim_end().ends_with('|') {
            return Err(CUT_SHORT.to_owned());
        }
        if self.tables.len() > MOST_HOSTS {
            self.finish(file);
        }
        let host = label(before);
        let table = self.tables.entry(host.to_owned()).or_default();
        match parsed {
            BoxLine::Banner { driver } => {
                table.close(file);
                table.driver = clean(driver);
                if self.block_at_banner.replace(file.clock.block) != Some(file.clock.block) {
                    let dated = |time| LineTime { source: TimeSource::Stated, ..time };
                    table.time = file.clock.inherited().map(dated);
                }
            }
            BoxLine::Gpu { index, name, bus } => {
                self.names_its_gpus = true;
                if table.gpu(index).is_some() {
                    table.close(file);
                }
                let mut draft = Draft::default();
                draft.gpu.index = Some(index);
                draft.gpu.bus.offer(|| clean(bus));
                draft.names.gpu.offer(|| clean(&name));
                if table.named.replace(draft).is_some() {
                    return Err("the GPU before it has no readings".to_owned());
                }
            }
            BoxLine::Readings { values, .. } => {
                if table.named.is_none() && self.names_its_gpus {
                    return Err("readings without their GPU's line".to_owned());
                }
                if self.block_at_banner.is_none() {
                    file.clock.take_date_line(before, &mut file.spelling);
                }
                table.add_gpu(*values, host, line.number, file);
                // Nothing ties a process to a GPU that has no index.
                if !self.names_its_gpus {
                    table.close(file);
                }
            }
            BoxLine::ListStarts => {
                table.gpus.iter_mut().for_each(|(_, listed)| *listed = Some(Vec::new()));
            }
            BoxLine::ListUnavailable { index } => {
                if let Some((_, listed)) = table.gpu(index) {
                    *listed = None;
                }
            }
            BoxLine::Process(process) => table.add_process(&process, line.number, file),
            BoxLine::Other => {
                // The date above a table, behind a logger's prefix such as `… | INFO |`.
                let last_part = line.text.rsplit('|').next().unwrap_or_default();
                if last_part.contains(':') {
                    file.clock.take_date_line(last_part, &mut file.spelling);
                }
            }
        }
        Ok(())
    }

    fn start(&mut self, first: TextLine<'_>, file: &mut FileState<'_>) {
        // It cannot fail, since it was recognised.
        let _ = self.read(first, file);
    }

    fn claims(&self, line: TextLine<'_>) -> bool {
        match box_line::parse(line.text) {
            Some((_, BoxLine::Gpu { .. } | BoxLine::Readings { .. })) => true,
            _ => line.unterminated && line.text.trim_start().starts_with('|'),
        }
    }

    /// The table often shares its file with a job's own output.
    fn judge(&mut self, _: TextLine<'_>) -> OtherLine {
        OtherLine::Harmless
    }

    fn finish(&mut self, file: &mut FileState<'_>) {
        std::mem::take(&mut self.tables).into_values().for_each(|mut table| table.close(file));
    }
}

impl OpenTable {
    fn gpu(&mut self, index: i64) -> Option<&mut (Observation, Option<Vec<Observation>>)> {
        self.gpus.iter_mut().find(|(gpu, _)| gpu.gpu.index == Some(index))
    }

    fn add_gpu(&mut self, values: Measurements, host: &str, line: u64, file: &mut FileState<'_>) {
        let mut draft = Draft { values, ..self.named.take().unwrap_or_default() };
        draft.gpu.host.offer(|| clean(host));
        draft.names.driver.offer(|| self.driver.clone());
        let time = self.time.or(file.clock.inherited());
        self.gpus
            .push((draft.finish(About::Gpu, time, line, file.clock.block, &mut file.texts), None));
    }

    fn add_process(&mut self, process: &ProcessLine<'_>, line: u64, file: &mut FileState<'_>) {
        let Some((gpu, listed)) = self.gpu(process.index) else { return };
        let mut draft =
            Draft { gpu: (*gpu.gpu).clone(), pid: Some(process.pid), ..Draft::default() };
        draft.names.process.offer(|| clean(&process.name));
        draft.names.kind.offer(|| process.kind.to_owned());
        if let Some(memory) = process.memory_mib {
            draft.values.offer(Measure::ProcessMemory, memory);
        }
        // A busy GPU says nothing of a desktop that is merely on it.
        if let Some(util) = gpu.values.get(Measure::Util)
            && !is_graphics(process.kind, process.memory_mib)
        {
            draft.values.offer(Measure::Util, util);
        }
        let listed = listed.get_or_insert_default();
        if listed.len() < MOST_PROCESSES {
            listed.push(draft.finish(About::Process, gpu.time, line, gpu.block, &mut file.texts));
        }
    }

    fn close(&mut self, file: &mut FileState<'_>) {
        self.time = None;
        for (gpu, listed) in self.gpus.drain(..) {
            let processes = listed.map(Vec::into_boxed_slice);
            (file.out)(Parsed::Observation(Observation { processes, ..gpu }));
        }
    }
}

/// The `node1` in `node1: | …`.
fn label(before: &str) -> &str {
    match before.trim().strip_suffix(':') {
        Some(label) if !label.contains([' ', ':']) => label,
        _ => "",
    }
}
