//! Which GPU a row means.

use std::ops::{Index, Range};

use foldhash::HashMap;
use model::block::{Block, Name, View};
use model::periods::Period;
use model::rows::{ABSENT, EventRow, GpuRow, Table};

use super::piece::{Loaded, Writer};
use super::{Entry, WHOLE_HOST};

/// A GPU, as far as the logs name it.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Gpu {
    pub host: Name,
    /// The latest, since it can change at boot.
    pub index: Option<i64>,
    pub uuid: Name,
    pub model: Name,
}

impl Gpu {
    /// The GPU that an event names, or its whole host.
    pub fn named_by(event: &EventRow) -> Self {
        let (host, uuid) = (Name::new(&event.host), Name::new(&event.gpu_uuid));
        Self { host, index: event.gpu_index, uuid, model: Name::default() }
    }

    pub fn is_whole_host(&self) -> bool {
        self.uuid.is_empty() && self.index.is_none()
    }

    /// By UUID where both have one. Other tools often log only the index, and then two models are
    /// two GPUs. Both must be of one host.
    pub fn is(&self, other: &Self) -> bool {
        let are_alike =
            self.model == other.model || self.model.is_empty() || other.model.is_empty();
        match (self.uuid.is_empty(), other.uuid.is_empty()) {
            (false, false) => self.uuid == other.uuid,
            (true, true) => self.index == other.index && are_alike,
            _ => self.index.is_some() && self.index == other.index && are_alike,
        }
    }

    /// Whether they have no column in common, so that nothing says whether they are one.
    pub fn cannot_be_told_from(&self, other: &Self) -> bool {
        (self.uuid.is_empty() || other.uuid.is_empty())
            && (self.index.is_none() || other.index.is_none())
    }
}

/// One host's GPUs. Each keeps its position for good.
pub struct Roster {
    /// Stands for [`WHOLE_HOST`].
    no_gpu: Gpu,
    gpus: Vec<Gpu>,
    /// By GPU: the end of its last row, unless only events have named it.
    last_rows: Vec<Option<i64>>,
    by_uuid: HashMap<u64, usize>,
    /// Whether a process had to be placed by an index that was not read.
    pub(super) lacks_an_index: bool,
}

impl Index<usize> for Roster {
    type Output = Gpu;

    #[inline]
    fn index(&self, position: usize) -> &Gpu {
        self.gpus.get(position).unwrap_or(&self.no_gpu)
    }
}

impl Roster {
    pub(super) fn new(host: Name) -> Self {
        let no_gpu = Gpu { host, ..Gpu::default() };
        Self {
            no_gpu,
            gpus: Vec::new(),
            last_rows: Vec::new(),
            by_uuid: HashMap::default(),
            lacks_an_index: false,
        }
    }

    pub fn host(&self) -> &Name {
        &self.no_gpu.host
    }

    #[inline]
    pub fn gpus(&self) -> &[Gpu] {
        &self.gpus
    }

    /// The end of the latest row of any of them.
    pub fn last_row(&self) -> Option<i64> {
        self.last_rows.iter().flatten().copied().max()
    }

    /// Learns of the GPUs in the first rows of `gpus`, since another tool's log of the processes may
    /// start a moment earlier and name them in another way.
    pub(super) fn preview(&mut self, block: &Block, is_another_tools: bool) {
        const MOST_GPUS: usize = 16;
        if is_another_tools {
            block.rows().take(MOST_GPUS).for_each(|row| _ = self.find(row, true));
        }
    }

    /// Adds the rows of one interval to `entries`, each with the position of its GPU, which is added
    /// if it is new. `by_code` remembers the position of each UUID in the piece.
    #[inline(never)]
    pub(super) fn place<'a>(
        &mut self,
        Loaded { block, source, .. }: &'a Loaded<'_>,
        (period, mut rows): (Period, Range<usize>),
        by_code: &mut [Option<usize>],
        entries: &mut Vec<Entry<'a>>,
    ) {
        let (table, is_another_tools) = (block.table, source.writer == Writer::AnotherTool);
        let codes = block.columns.get(table.common().gpu_uuid).map_or(&[][..], |it| &it.codes);
        while !rows.is_empty() {
            let (first, code) = (rows.start, codes.get(rows.start).map(|code| *code as usize));
            rows.start += 1;
            let gpu = if let Some(gpu) = code.and_then(|code| by_code[code]) {
                // A GPU's processes come together.
                rows.start +=
                    codes[rows.clone()].iter().take_while(|it| **it == codes[first]).count();
                gpu
            } else {
                let row = block.row(first);
                let gpu = self.find(row, is_another_tools);
                if let (Some(code), false) = (code, row.name_at(table.common().gpu_uuid).is_empty())
                {
                    by_code[code] = Some(gpu);
                }
                gpu
            };
            let alike = (first..rows.start).map(|at| block.row(at));
            if table == Table::Gpus {
                alike
                    .clone()
                    .for_each(|row| self.update(gpu, row.typed(), period, is_another_tools));
            }
            if let (true, Some(last_row)) = (table.has_intervals(), self.last_rows.get_mut(gpu)) {
                *last_row = Some(period.end);
            }
            entries.extend(alike.map(|row| Entry {
                row,
                period,
                gpu,
                is_chosen: true,
                is_another_tools,
            }));
        }
    }

    #[inline]
    fn update(
        &mut self,
        position: usize,
        row: View<'_, GpuRow>,
        period: Period,
        is_another_tools: bool,
    ) {
        self.gpus[position].model.update(row.gpu_name());
        // A lost GPU goes on having rows, while the driver may give its index to another.
        let (index, is_lost) =
            (row.gpu_index(), row.duration_s() == Some(0.0) && period.millis() > 0);
        if is_lost && !is_another_tools && self.has_lost_index(position, index, period) {
            self.gpus[position].index = None;
        } else if index.is_some() {
            self.gpus[position].index = index;
        }
    }

    fn has_lost_index(&self, position: usize, index: Option<i64>, period: Period) -> bool {
        let has_it = |other: usize| {
            self.gpus[other].index == index && self.last_rows[other] >= Some(period.start)
        };
        index.is_none() || (0..self.gpus.len()).any(|other| other != position && has_it(other))
    }

    fn find(&mut self, row: View<'_>, is_another_tools: bool) -> usize {
        let (table, at) = (row.table(), row.table().common());
        let (uuid, model) = (row.name_at(at.gpu_uuid), row.name_at(at.gpu_name));
        if let Some(&position) = self.by_uuid.get(&uuid.id()) {
            return position;
        }
        self.lacks_an_index |= table == Table::Processes && !row.has_column(at.gpu_index);
        let index = row.integer_at(at.gpu_index);
        let names_none = uuid.is_empty() && index.is_none();
        if at.gpu_uuid == ABSENT || names_none && !table.has_intervals() {
            return WHOLE_HOST;
        }
        let named = Gpu { host: Name::default(), index, uuid: uuid.clone(), model: model.clone() };
        // The recorder leaves out the UUID of a GPU that has never answered, which is no other.
        let is_unanswered = table == Table::Gpus && !is_another_tools && uuid.is_empty();
        let is_it = |&position: &usize| {
            let known = &self.gpus[position];
            known.is(&named) && (known.uuid.is_empty() || !is_unanswered)
        };
        let latest = (0..self.gpus.len()).filter(is_it).max_by_key(|it| self.last_rows[*it]);
        let position = latest.unwrap_or_else(|| {
            self.gpus.push(Gpu { host: self.no_gpu.host.clone(), ..named });
            self.last_rows.push(None);
            self.gpus.len() - 1
        });
        if !uuid.is_empty() {
            self.gpus[position].uuid = uuid.clone();
            self.by_uuid.insert(uuid.id(), position);
        }
        position
    }
}
