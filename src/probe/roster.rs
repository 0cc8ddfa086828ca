//! Every GPU seen so far, followed by UUID, so that one that stops answering keeps its row.

use std::sync::Arc;

use model::reading::{Fault, GpuReading, Identity, Status};
use model::selection::{GpuChoice, GpuSelection};

struct Member {
    key: u32,
    index: u32,
    has_lost_index: bool,
    identity: Arc<Identity>,
    fault: Option<Fault>,
}

#[derive(Default)]
pub struct Roster {
    members: Vec<Member>,
    next_key: u32,
    /// An index turns into its GPU's UUID once that is known.
    pub selection: GpuSelection,
}

impl Roster {
    pub fn select(&mut self, selection: GpuSelection) {
        self.members.retain(|member| selection.matches(Some(member.index), &member.identity.uuid));
        self.selection = selection;
    }

    /// Gives each reading its key, and adds the known GPUs that the sweep lacks.
    pub fn complete(&mut self, mut gpus: Vec<GpuReading>) -> Vec<GpuReading> {
        let mut absent = std::mem::take(&mut self.members);
        // A failing GPU's identity is only what its index used to mean, so the others choose first.
        gpus.sort_by_key(|gpu| gpu.state.is_err());
        for gpu in &mut gpus {
            if gpu.state.is_err() && self.members.iter().any(|member| is_same(member, gpu)) {
                gpu.identity = Arc::default();
            }
            match take_match(&mut absent, gpu) {
                Some(member) => {
                    gpu.key = member.key;
                    if gpu.identity.uuid.is_empty() && gpu.state.is_err() {
                        gpu.identity = member.identity;
                    }
                }
                None => {
                    gpu.key = self.next_key;
                    self.next_key += 1;
                }
            }
            self.pin(gpu);
            let (identity, fault) = (Arc::clone(&gpu.identity), gpu.state.as_ref().err().cloned());
            let (key, index) = (gpu.key, gpu.index);
            self.members.push(Member { key, index, has_lost_index: false, identity, fault });
        }
        // Without a UUID, a GPU that is no longer at its index cannot be told from one that moved.
        for mut member in absent.into_iter().filter(|member| !member.identity.uuid.is_empty()) {
            let fault = Fault::new(Status::Lost, "the driver no longer lists it");
            member.has_lost_index |= gpus.iter().any(|gpu| gpu.own_index() == Some(member.index));
            gpus.push(member.reading(&fault));
            member.fault = Some(fault);
            self.members.push(member);
        }
        gpus.sort_by_key(|gpu| (gpu.index, gpu.key));
        gpus
    }

    /// The known GPUs while there is no driver to ask.
    pub fn without_driver(&self, fault: &Fault) -> Vec<GpuReading> {
        let reading = |member: &Member| member.reading(member.fault.as_ref().unwrap_or(fault));
        let mut gpus: Vec<_> = self.members.iter().map(reading).collect();
        gpus.sort_by_key(|gpu| (gpu.index, gpu.key));
        gpus
    }

    fn pin(&mut self, gpu: &GpuReading) {
        for choice in &mut self.selection.0 {
            if *choice == GpuChoice::Index(gpu.index) && !gpu.identity.uuid.is_empty() {
                *choice = GpuChoice::Uuid(gpu.identity.uuid.clone());
            }
        }
    }
}

impl Member {
    fn reading(&self, fault: &Fault) -> GpuReading {
        let reading = GpuReading::new(self.index, Arc::clone(&self.identity), Err(fault.clone()));
        GpuReading { key: self.key, has_lost_index: self.has_lost_index, ..reading }
    }
}

/// The member with this GPU's UUID or, where either has none, with its index.
fn take_match(members: &mut Vec<Member>, gpu: &GpuReading) -> Option<Member> {
    let is_at_its_index = |member: &Member| {
        member.index == gpu.index
            && (member.identity.uuid.is_empty() || gpu.identity.uuid.is_empty())
    };
    let position = match members.iter().position(|member| is_same(member, gpu)) {
        Some(position) => position,
        None => members.iter().position(is_at_its_index)?,
    };
    Some(members.remove(position))
}

fn is_same(member: &Member, gpu: &GpuReading) -> bool {
    !gpu.identity.uuid.is_empty() && member.identity.uuid == gpu.identity.uuid
}

#[cfg(test)]
mod tests {
    use super::*;
    use model::reading::Sample;

    /// Sweeps GPUs with these UUIDs, of which an empty one does not answer.
    fn sweep(roster: &mut Roster, uuids: &[&str]) -> Vec<(u32, String, Status)> {
        let reading = |(uuid, index): (&&str, u32)| {
            let state = match uuid.is_empty() {
                true => Err(Fault::new(Status::Error, "unknown error")),
                false => Ok(Sample::default()),
            };
            GpuReading::new(
                index,
                Arc::new(Identity { uuid: (*uuid).into(), ..Identity::default() }),
                state,
            )
        };
        let gpus = roster.complete(uuids.iter().zip(0..).map(reading).collect());
        gpus.iter().map(|gpu| (gpu.key, gpu.identity.uuid.clone(), gpu.status())).collect()
    }

    #[test]
    fn gpus_keep_their_keys_as_they_move_fail_and_vanish() {
        let mut roster = Roster::default();
        let (a, b) = (|status| (0, "a".into(), status), |status| (1, "b".into(), status));
        assert_eq!(sweep(&mut roster, &["a", ""]), [a(Status::Ok), (1, "".into(), Status::Error)]);
        assert_eq!(sweep(&mut roster, &["a", "b"]), [a(Status::Ok), b(Status::Ok)]);
        assert_eq!(sweep(&mut roster, &["b", "a"]), [b(Status::Ok), a(Status::Ok)]);
        assert_eq!(sweep(&mut roster, &["b", ""]), [b(Status::Ok), a(Status::Error)]);
        assert_eq!(sweep(&mut roster, &["b"]), [b(Status::Ok), a(Status::Lost)]);
    }

    #[test]
    fn a_selected_index_is_followed_by_uuid() {
        let mut roster = Roster::default();
        roster.select("0".parse().unwrap());
        sweep(&mut roster, &["GPU-a"]);
        assert_eq!(roster.selection.to_string(), "GPU-a");
    }
}
