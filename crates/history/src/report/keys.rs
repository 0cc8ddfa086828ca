//! Which line of a report a row belongs to.

use std::sync::Arc;

use super::calendar_key::CalendarKey;
use super::inventory::Inventory;
use super::labels::{Label, Labels};
use super::totals::{By, RESERVED};
use crate::accounts::{Accounts, NO_KEY};
use crate::batch::AlikeRows;
use crate::fold::ColumnSet;
use model::rows::{AnyRow, Place, ProcessRow, ReservationRow, Table, UNKNOWN_USER};
use model::zone::Zone;

/// Ends each part of a key. No UTF-8 text holds it.
const END: u8 = 0xff;

/// A key is what a GPU's row would have for one, then what only a process or a reservation has.
#[derive(Clone)]
pub struct Keys {
    pub by: Vec<By>,
    pub accounts: Arc<Accounts>,
    pub inventory: Arc<Inventory>,
    host: bool,
    gpu: bool,
    model: bool,
    calendar: Option<CalendarKey>,
    key: Vec<u8>,
    shared_len: usize,
}

impl Keys {
    pub fn new(by: &[By], zone: Zone) -> Self {
        let has = |key| by.contains(&key);
        Self {
            by: by.to_vec(),
            accounts: Arc::default(),
            inventory: Arc::default(),
            host: has(By::Host) || has(By::Process),
            gpu: has(By::Gpu),
            model: has(By::Model),
            calendar: CalendarKey::new(by, zone),
            key: Vec::new(),
            shared_len: 0,
        }
    }

    /// Adds the columns that the keys and labels come from, in the tables that `wanted` has.
    pub fn with_columns(&self, wanted: ColumnSet) -> ColumnSet {
        let columns = |by: &By| match by {
            By::Gpu | By::Model => &["host", "gpu_index", "gpu_uuid"][..],
            By::Host => &["host"],
            By::Day | By::Month | By::Week | By::Weekday | By::Hour => &[],
            By::User => &["user", "owner"],
            By::Account => &Accounts::COLUMNS,
            By::Partition => &["host", "job", "pod", "partition"],
            By::Job => &["job"],
            By::Container => &["container"],
            By::Pod => &["pod"],
            By::Unit => &["unit"],
            By::Process => &[
                "host",
                "process_id",
                "pid",
                "user",
                "owner",
                "process_name",
                "command",
                "process_start",
            ],
        };
        let is_needed = |name: &str| self.by.iter().any(|by| columns(by).contains(&name));
        wanted.with_those(|table, name| table != Table::Events && is_needed(name))
    }

    /// Whether a line has labels that can change from row to row, such as a GPU's index.
    pub fn labels_vary(&self) -> bool {
        self.gpu || self.by.contains(&By::Process)
    }

    /// Cuts rows that differ only in time into runs that each belong to one line.
    pub fn by_line<'a>(&mut self, rows: AlikeRows<'a>) -> Vec<AlikeRows<'a>> {
        let Some(calendar) = &mut self.calendar else { return vec![rows] };
        let mut key_above = Vec::new();
        rows.runs(|start| {
            calendar.select(start);
            let is_new = key_above != calendar.bytes;
            if is_new {
                key_above.clone_from(&calendar.bytes);
            }
            is_new
        })
    }

    /// Makes the key of `row`, which the other methods then speak of.
    #[inline]
    pub fn select(&mut self, row: AnyRow<'_>) {
        self.key.clear();
        // Never empty: glibc's AVX-512 memcmp is slow on an empty slice's dangling pointer.
        self.key.push(END);
        self.push_place(row.place());
        self.shared_len = self.key.len();
        if !row.table().has_owners() {
            return;
        }
        for by in self.by.iter().filter(|by| by.is_of_processes()) {
            self.key.extend_from_slice(text_of(*by, row, &self.accounts).as_bytes());
            match (by, row) {
                // Other tools' logs have only a PID.
                (By::Process, AnyRow::Process(ProcessRow { process_id, pid: Some(pid), .. }))
                    if process_id.is_empty() =>
                {
                    self.key.extend(pid.to_be_bytes());
                }
                (By::Process, AnyRow::Reservation(row)) => self.key.extend(row.owner.bytes()),
                _ => {}
            }
            self.key.push(END);
        }
    }

    pub fn key(&self) -> &[u8] {
        &self.key
    }

    /// How much of the key a process has in common with its GPU.
    pub fn shared_len(&self) -> usize {
        self.shared_len
    }

    #[inline]
    fn push_place(&mut self, place: Place<'_>) {
        if self.gpu {
            push_gpu(&mut self.key, place);
        } else if self.host {
            push_text(&mut self.key, place.host);
        }
        if self.model {
            push_text(&mut self.key, &self.inventory.get(place).model);
        }
        if let Some(calendar) = &mut self.calendar {
            calendar.select(place.start);
            self.key.extend_from_slice(&calendar.bytes);
        }
    }

    /// Takes the labels from the row that was selected.
    pub fn label(&self, labels: &mut Labels, row: AnyRow<'_>) {
        let place = row.place();
        labels.clock = self.calendar.as_ref().and_then(|calendar| calendar.clock);
        if self.host || self.gpu {
            labels.set(Label::Host, place.host);
        }
        if self.gpu {
            labels.gpu_index = place.gpu_index.or(labels.gpu_index);
            labels.set(Label::GpuUuid, place.gpu_uuid);
        }
        if self.model {
            labels.set(Label::Model, &self.inventory.get(place).model);
        }
        match row {
            AnyRow::Gpu(row) if self.gpu && !row.gpu_name.is_empty() => {
                labels.set(Label::GpuName, &row.gpu_name)
            }
            AnyRow::Process(_) | AnyRow::Reservation(_) => self.label_holder(labels, row),
            _ => {}
        }
    }

    fn label_holder(&self, labels: &mut Labels, row: AnyRow<'_>) {
        for by in &self.by {
            if let Some(label) = label_of(*by) {
                labels.set(label, text_of(*by, row, &self.accounts));
            }
        }
        if !self.by.contains(&By::Process) {
            return;
        }
        labels.set(Label::User, text_of(By::User, row, &self.accounts));
        let AnyRow::Process(row) = row else { return labels.set(Label::Command, RESERVED) };
        labels.pid = row.pid;
        labels.process_start = row.process_start;
        labels.set(Label::ProcessName, &row.process_name);
        let command = if row.command.is_empty() { &row.process_name } else { &row.command };
        labels.set(Label::Command, command);
    }
}

#[inline]
fn push_text(key: &mut Vec<u8>, text: &str) {
    key.extend_from_slice(text.as_bytes());
    key.push(END);
}

/// Adds what tells one GPU from all others.
#[inline]
pub fn push_gpu(key: &mut Vec<u8>, place: Place<'_>) {
    push_text(key, place.host);
    push_text(key, place.gpu_uuid);
    let index = if place.gpu_uuid.is_empty() { place.gpu_index } else { None };
    key.extend(index.unwrap_or(-1).to_be_bytes());
}

/// The label that holds a key of the processes.
pub fn label_of(by: By) -> Option<Label> {
    match by {
        By::User => Some(Label::User),
        By::Account => Some(Label::Account),
        By::Partition => Some(Label::Partition),
        By::Job => Some(Label::Job),
        By::Container => Some(Label::Container),
        By::Pod => Some(Label::Pod),
        By::Unit => Some(Label::Unit),
        By::Process => Some(Label::ProcessId),
        _ => None,
    }
}

#[inline]
fn text_of<'a>(by: By, row: AnyRow<'a>, accounts: &'a Accounts) -> &'a str {
    let text = match row {
        AnyRow::Process(row) => of_process(by, row, accounts),
        AnyRow::Reservation(row) => of_reservation(by, row, accounts),
        _ => "",
    };
    match by {
        _ if !text.is_empty() => text,
        By::User => UNKNOWN_USER,
        By::Process => "",
        _ => NO_KEY,
    }
}

#[inline]
fn of_process<'a>(by: By, row: &'a ProcessRow, accounts: &'a Accounts) -> &'a str {
    match by {
        By::User => &row.user,
        By::Account => accounts.account(row),
        By::Partition => accounts.partition(row),
        By::Job => &row.job,
        By::Container => &row.container,
        By::Pod => &row.pod,
        By::Unit => &row.unit,
        By::Process => &row.process_id,
        _ => "",
    }
}

fn of_reservation<'a>(by: By, row: &'a ReservationRow, accounts: &'a Accounts) -> &'a str {
    match by {
        By::User => &row.owner,
        By::Account => accounts.account(row),
        By::Partition => accounts.partition(row),
        By::Job => &row.job,
        By::Pod => &row.pod,
        _ => RESERVED,
    }
}
