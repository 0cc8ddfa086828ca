//! What a line of a report is about.

use chrono::{DateTime, NaiveDateTime, Utc};
use model::block::{NO_NAME, Name};

use super::totals::By;

/// Whatever its keys do not determine is empty.
#[derive(Clone, Debug, Default)]
pub struct Labels {
    pub gpu_index: Option<i64>,
    /// What the clocks showed at one of its rows. Only the parts that are keys mean anything.
    pub clock: Option<NaiveDateTime>,
    pub pid: Option<i64>,
    pub process_start: Option<DateTime<Utc>>,
    names: Vec<(Label, Name)>,
}

macro_rules! labels {
    ($($name:ident: $label:ident,)+) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Label {
            $($label,)+
        }

        impl Labels {
            $(pub fn $name(&self) -> &str {
                self.get(Label::$label)
            })+
        }
    };
}

labels! {
    host: Host,
    gpu_uuid: GpuUuid,
    gpu_name: GpuName,
    model: Model,
    user: User,
    account: Account,
    partition: Partition,
    job: Job,
    container: Container,
    pod: Pod,
    unit: Unit,
    run_id: RunId,
    run_name: RunName,
    process_id: ProcessId,
    process_name: ProcessName,
    command: Command,
}

impl Label {
    /// The one that holds a key which is not of the calendar.
    pub fn of(by: By) -> Self {
        match by {
            By::Model => Self::Model,
            By::User => Self::User,
            By::Account => Self::Account,
            By::Partition => Self::Partition,
            By::Job => Self::Job,
            By::Container => Self::Container,
            By::Pod => Self::Pod,
            By::Unit => Self::Unit,
            By::Run => Self::RunId,
            By::Process => Self::ProcessId,
            _ => Self::Host,
        }
    }
}

impl Labels {
    #[inline]
    pub fn get(&self, label: Label) -> &Name {
        self.names.iter().find(|(own, _)| *own == label).map_or(&NO_NAME, |(_, name)| name)
    }

    #[inline]
    pub fn set(&mut self, label: Label, name: &Name) {
        match self.names.iter_mut().find(|(own, _)| *own == label) {
            Some((_, own)) if own == name => {}
            Some((_, own)) => *own = name.clone(),
            None => self.names.push((label, name.clone())),
        }
    }
}
