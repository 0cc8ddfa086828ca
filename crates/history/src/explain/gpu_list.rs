//! Something for each GPU, found by whatever names the GPU in a row.

use chrono::{DateTime, Utc};
use foldhash::HashMap;

use model::rows::Place;

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct GpuId {
    pub host: String,
    /// The latest, since it can change at boot.
    pub index: Option<i64>,
    pub uuid: String,
}

impl GpuId {
    /// By UUID where both have one: other tools often log only the index.
    #[inline]
    fn is_at(&self, place: Place<'_>) -> bool {
        match (self.uuid.is_empty(), place.gpu_uuid.is_empty()) {
            (false, false) => self.uuid == place.gpu_uuid,
            (true, true) => self.index == place.gpu_index,
            _ => self.index.is_some() && self.index == place.gpu_index,
        }
    }
}

pub struct ListedGpu<T> {
    pub id: GpuId,
    pub value: T,
    last_seen: Option<DateTime<Utc>>,
}

/// A GPU keeps its position for good.
#[derive(Default)]
pub struct GpuList<T> {
    by_host: HashMap<String, Vec<usize>>,
    pub gpus: Vec<ListedGpu<T>>,
}

impl<T: Default> GpuList<T> {
    /// The same GPUs in the same positions, with nothing known of them.
    pub fn like<U>(other: &GpuList<U>) -> Self {
        let blank = |gpu: &ListedGpu<U>| ListedGpu {
            id: gpu.id.clone(),
            value: T::default(),
            last_seen: gpu.last_seen,
        };
        Self { by_host: other.by_host.clone(), gpus: other.gpus.iter().map(blank).collect() }
    }

    /// The GPU that an event names, or all of its host's if it names none.
    pub fn concerned_by(&self, place: Place<'_>) -> impl Iterator<Item = usize> {
        let names_none = place.gpu_uuid.is_empty() && place.gpu_index.is_none();
        let of_host = self.by_host.get(place.host).into_iter().flatten().copied();
        of_host.filter(move |&position| names_none || self.gpus[position].id.is_at(place))
    }

    /// Adds the GPU if it is new.
    #[inline]
    pub fn position(&mut self, place: Place<'_>) -> usize {
        let of_host = self.by_host.get(place.host).map_or(&[][..], Vec::as_slice);
        let found = of_host.iter().copied().find(|&position| self.gpus[position].id.is_at(place));
        let position = found.unwrap_or_else(|| self.push(place));
        let gpu = &mut self.gpus[position];
        if place.gpu_index.is_some() && (gpu.id.index.is_none() || place.end >= gpu.last_seen) {
            (gpu.id.index, gpu.last_seen) = (place.gpu_index, place.end);
        }
        if gpu.id.uuid.is_empty() {
            gpu.id.uuid.push_str(place.gpu_uuid);
        }
        position
    }

    /// Returns the position here of each of `other`'s GPUs.
    pub fn merge(&mut self, other: Self, merge_values: impl Fn(&mut T, T)) -> Vec<usize> {
        let mut positions = Vec::new();
        for ListedGpu { id, value, last_seen } in other.gpus {
            let (host, gpu_index, gpu_uuid) = (id.host.as_str(), id.index, id.uuid.as_str());
            let position =
                self.position(Place { start: None, end: last_seen, host, gpu_index, gpu_uuid });
            merge_values(&mut self.gpus[position].value, value);
            positions.push(position);
        }
        positions
    }

    fn push(&mut self, place: Place<'_>) -> usize {
        let id = GpuId { host: place.host.to_owned(), ..GpuId::default() };
        self.by_host.entry(id.host.clone()).or_default().push(self.gpus.len());
        self.gpus.push(ListedGpu { id, value: T::default(), last_seen: None });
        self.gpus.len() - 1
    }
}
