//! Finds each job's and pod's reservations. Its size depends on their number, not on their length.

use std::collections::HashSet;
use std::sync::Arc;

use crate::accounts::{Booking, Bookings, gap};
use crate::fold::{ColumnSet, Fold};
use model::periods::Period;
use model::rows::{AnyRow, ReservationRow};

#[derive(Default)]
pub struct BookingsFold {
    bookings: Bookings,
    /// Jobs are many, and GPUs, accounts and partitions are few.
    names: HashSet<Arc<str>, foldhash::fast::RandomState>,
}

impl BookingsFold {
    pub fn finish(self) -> Bookings {
        self.bookings
    }

    fn shared(&mut self, name: &str) -> Arc<str> {
        if let Some(known) = self.names.get(name) {
            return Arc::clone(known);
        }
        let name: Arc<str> = name.into();
        self.names.insert(Arc::clone(&name));
        name
    }
}

fn include(bookings: &mut Vec<Booking>, new: Booking) {
    let is_continued = |known: &&mut Booking| {
        (&known.gpu_uuid, &known.mig_uuid) == (&new.gpu_uuid, &new.mig_uuid)
            && (&known.account, &known.partition) == (&new.account, &new.partition)
            && gap(known.period, new.period) <= 0
    };
    if let Some(known) = bookings.iter_mut().rfind(is_continued) {
        known.period = known.period.joined(new.period);
    } else {
        bookings.reserve_exact(1);
        bookings.push(new);
    }
}

impl Fold for BookingsFold {
    fn wanted(&self) -> ColumnSet {
        let columns = ["host", "gpu_uuid", "mig_uuid", "job", "pod", "account", "partition"];
        ColumnSet::default().with::<ReservationRow>(&columns)
    }

    fn add(&mut self, any: AnyRow<'_>) {
        let (AnyRow::Reservation(row), Some(period)) = (any, Period::of(any.place())) else {
            return;
        };
        let holder = if row.job.is_empty() { row.pod.as_str() } else { row.job.as_str() };
        if holder.is_empty() {
            return;
        }
        let booking = Booking {
            gpu_uuid: self.shared(&row.gpu_uuid),
            mig_uuid: self.shared(&row.mig_uuid),
            account: self.shared(&row.account),
            partition: self.shared(&row.partition),
            period,
        };
        match self.bookings.get_mut(&row.host).and_then(|of_host| of_host.get_mut(holder)) {
            Some(known) => include(known, booking),
            None => {
                let of_host = self.bookings.entry(row.host.clone()).or_default();
                of_host.insert(holder.into(), vec![booking]);
            }
        }
    }

    fn merge(&mut self, other: Self) {
        for (host, theirs) in other.bookings {
            let ours = self.bookings.entry(host).or_default();
            for (holder, bookings) in theirs {
                let known = ours.entry(holder).or_default();
                bookings.into_iter().for_each(|booking| include(known, booking));
            }
        }
    }
}
