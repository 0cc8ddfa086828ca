//! What `--stdout` prints: a whole table, or some of its columns.

use std::str::FromStr;

use model::csv_line;
use model::rows::Table;

/// The fields of `nvidia-smi --query-gpu` that one of our columns answers.
const NVIDIA_SMI_NAMES: [(&str, &str); 22] = [
    ("index", "gpu_index"),
    ("uuid", "gpu_uuid"),
    ("name", "gpu_name"),
    ("pci.bus_id", "pci_bus_id"),
    ("memory.used", "memory_used_mib"),
    ("memory.reserved", "memory_reserved_mib"),
    ("memory.total", "memory_total_mib"),
    ("utilization.gpu", "gpu_util_pct"),
    ("utilization.memory", "memory_util_pct"),
    ("utilization.encoder", "encoder_util_pct"),
    ("utilization.decoder", "decoder_util_pct"),
    ("power.draw", "power_w"),
    ("power.limit", "power_limit_w"),
    ("temperature.gpu", "temperature_c"),
    ("temperature.memory", "memory_temperature_c"),
    ("fan.speed", "fan_pct"),
    ("clocks.sm", "sm_clock_mhz"),
    ("clocks.current.sm", "sm_clock_mhz"),
    ("clocks.mem", "memory_clock_mhz"),
    ("clocks.current.memory", "memory_clock_mhz"),
    ("used_memory", "gpu_memory_mib"),
    ("used_gpu_memory", "gpu_memory_mib"),
];

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Printed {
    pub table: Table,
    /// Each as it was typed, with its position in the table. None stand for all.
    columns: Vec<(String, usize)>,
}

impl FromStr for Printed {
    type Err = String;

    /// Takes `TABLE`, `TABLE:COLUMNS` or `COLUMNS`, which are of the first table that has them all.
    fn from_str(text: &str) -> Result<Self, String> {
        let named = |name: &str| Table::ALL.into_iter().find(|table| table.name() == name.trim());
        let tables = Table::ALL.map(Table::name).join(", ");
        if let Some(table) = named(text) {
            return Ok(Self { table, columns: Vec::new() });
        }
        let (candidates, list) = match text.split_once(':') {
            Some((name, list)) => (
                vec![named(name).ok_or(format!("expected one of {tables} before the colon"))?],
                list,
            ),
            None => (Table::ALL.to_vec(), text),
        };
        let names: Vec<_> = list.split(',').map(str::trim).collect();
        let lacking =
            |table: Table| names.iter().filter(move |name| position(table, name).is_none());
        let table = candidates.into_iter().min_by_key(|table| lacking(*table).count());
        let table = table.unwrap_or(Table::Gpus);
        if let Some(unknown) = lacking(table).next() {
            let known: Vec<_> = table.columns().iter().map(|column| column.name).collect();
            return Err(format!(
                "{} has no column '{unknown}': expected a table ({tables}), or some of {}",
                table.name(),
                known.join(", ")
            ));
        }
        let column = |name: &&str| Some(((*name).to_owned(), position(table, name)?));
        Ok(Self { table, columns: names.iter().filter_map(column).collect() })
    }
}

fn position(table: Table, name: &str) -> Option<usize> {
    let ours = NVIDIA_SMI_NAMES.iter().find(|(theirs, _)| *theirs == name).map(|(_, ours)| *ours);
    let find = |name: &str| table.columns().iter().position(|column| column.name == name);
    find(name).or_else(|| find(ours?))
}

impl Printed {
    pub(super) fn header(&self) -> String {
        if self.columns.is_empty() {
            return csv_line::header_of(self.table);
        }
        self.columns.iter().map(|(name, _)| &**name).collect::<Vec<_>>().join(",") + "\n"
    }

    /// Takes whole lines of the table, in which no cell holds a line break.
    pub(super) fn cut(&self, lines: Vec<u8>) -> Vec<u8> {
        if self.columns.is_empty() {
            return lines;
        }
        let mut cut = Vec::new();
        for line in lines.trim_ascii_end().split(|&byte| byte == b'\n') {
            let mut is_quoted = false;
            let ends_a_cell = |&byte: &u8| {
                is_quoted ^= byte == b'"';
                byte == b',' && !is_quoted
            };
            let cells: Vec<_> = line.split(ends_a_cell).collect();
            let chosen: Vec<_> =
                self.columns.iter().map(|(_, position)| cells[*position]).collect();
            // Readers pass over a blank line, and would lose the row.
            cut.extend(if chosen == [b""] { b"\"\"".to_vec() } else { chosen.join(&b',') });
            cut.push(b'\n');
        }
        cut
    }
}
