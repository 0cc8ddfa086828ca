//! Which GPU a row means.

use std::ops::{Index, Range};

use foldhash::HashMap;
use model::block::{Block, Name, View};
use model::periods::Period;
use model::rows::{ABSENT, EventRow, Table};

use super::WHOLE_HOST;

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
        Self { no_gpu, gpus: Vec::new(), last_rows: Vec::new(), by_uuid: HashMap::default() }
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

    /// Each of an interval's rows with the position of its GPU, which is added if it is new.
    #[inline]
    pub(super) fn place<'a>(
        &mut self,
        block: &'a Block,
        rows: Range<usize>,
        period: Period,
        is_another_tools: bool,
    ) -> impl Iterator<Item = (View<'a>, usize)> {
        let (column, mut above) = (block.table.common().gpu_uuid, (0, WHOLE_HOST));
        rows.map(move |at| {
            let (row, uuid) = (block.row(at), block.row(at).name_at(column).id());
            // A GPU's processes come together.
            if uuid == 0 || uuid != above.0 {
                above = (uuid, self.place_one(row, period, is_another_tools));
            }
            (row, above.1)
        })
    }

    #[inline]
    fn place_one(&mut self, row: View<'_>, period: Period, is_another_tools: bool) -> usize {
        let (table, at) = (row.table(), row.table().common());
        let position = match self.by_uuid.get(&row.name_at(at.gpu_uuid).id()) {
            Some(&position) => position,
            None => self.find(row, is_another_tools),
        };
        if table == Table::Gpus {
            let (model, index) = (row.name_at(at.gpu_name), row.integer_at(at.gpu_index));
            self.gpus[position].model.update(model);
            // A lost GPU goes on having rows, while the driver may give its index to another.
            let is_lost = row.number_at(at.duration) == Some(0.0) && period.millis() > 0;
            if is_lost && !is_another_tools && self.has_lost_index(position, index, period) {
                self.gpus[position].index = None;
            } else if index.is_some() {
                self.gpus[position].index = index;
            }
        }
        if table.has_intervals() && position != WHOLE_HOST {
            self.last_rows[position] = Some(period.end);
        }
        position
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
