//! What a line of a report is about.

use chrono::{DateTime, NaiveDateTime, Utc};

/// Whatever its keys do not determine is empty. The texts share one buffer, since a report can
/// have millions of lines.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Labels {
    pub gpu_index: Option<i64>,
    /// What the clocks showed at one of its rows. Only the parts that are keys mean anything.
    pub clock: Option<NaiveDateTime>,
    pub pid: Option<i64>,
    pub process_start: Option<DateTime<Utc>>,
    texts: Box<str>,
    /// Where each [`Label`] ends in `texts`.
    ends: [u32; COUNT],
}

macro_rules! labels {
    ($($name:ident: $label:ident,)+) => {
        #[derive(Clone, Copy)]
        pub enum Label {
            $($label,)+
        }

        const COUNT: usize = [$(Label::$label),+].len();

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
    process_id: ProcessId,
    process_name: ProcessName,
    command: Command,
}

impl Labels {
    #[inline]
    pub fn get(&self, label: Label) -> &str {
        &self.texts[self.place_of(label)]
    }

    #[inline]
    pub fn set(&mut self, label: Label, text: &str) {
        let old = self.place_of(label);
        if self.texts.as_bytes()[old.clone()] == *text.as_bytes() {
            return;
        }
        self.texts = [&self.texts[..old.start], text, &self.texts[old.end..]].concat().into();
        for end in &mut self.ends[label as usize..] {
            *end = *end - old.len() as u32 + text.len() as u32;
        }
    }

    #[inline]
    fn place_of(&self, label: Label) -> std::ops::Range<usize> {
        let start = (label as usize).checked_sub(1).map_or(0, |previous| self.ends[previous]);
        start as usize..self.ends[label as usize] as usize
    }
}
