//! Which account and partition a row belongs to.

use std::collections::HashMap;
use std::sync::Arc;

use foldhash::fast::RandomState;

use model::periods::Period;
use model::rows::{Row, column};

/// The key of whatever has no job, container, pod, unit, account or partition.
pub const NO_KEY: &str = "(none)";

/// Each user's account, from `--account-map`.
pub type AccountMap = HashMap<String, String>;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Accounts {
    pub by_user: AccountMap,
    /// `None` until the reservations have been read.
    pub bookings: Option<Bookings>,
}

/// The reservations by host, then by job or pod. Two clusters may use the same job numbers.
pub type Bookings = HashMap<String, HashMap<Box<str>, Vec<Booking>, RandomState>, RandomState>;

/// An unbroken stretch of one job's or pod's reservation of one GPU or MIG instance.
#[derive(Clone, Debug, PartialEq)]
pub struct Booking {
    pub gpu_uuid: Arc<str>,
    pub mig_uuid: Arc<str>,
    pub account: Arc<str>,
    pub partition: Arc<str>,
    pub period: Period,
}

impl Accounts {
    /// The columns that are looked at, in the tables that have them.
    pub const COLUMNS: [&str; 7] = ["host", "gpu_uuid", "user", "owner", "job", "pod", "account"];

    pub fn account<'a, R: Row>(&'a self, row: &'a R) -> &'a str {
        let schedulers = match const { column::<R>("account") } {
            Some(own) => row.get(Some(own)).text(),
            None => self.nearest_booking(row).map_or("", |booking| &booking.account),
        };
        if !schedulers.is_empty() {
            return schedulers;
        }
        self.by_user.get(row.get(R::USER).text()).map_or(NO_KEY, String::as_str)
    }

    pub fn partition<'a, R: Row>(&'a self, row: &'a R) -> &'a str {
        let partition = match const { column::<R>("partition") } {
            Some(own) => row.get(Some(own)).text(),
            None => self.nearest_booking(row).map_or("", |booking| &booking.partition),
        };
        if partition.is_empty() { NO_KEY } else { partition }
    }

    /// Whether the row's own job or pod had reserved its GPU at that time.
    pub fn is_booked<R: Row>(&self, row: &R) -> bool {
        let place = row.as_any().place();
        let Some(period) = Period::of(place) else { return false };
        let instance = row.get(const { column::<R>("mig_uuid") }).text();
        let is_other_instance =
            |booked: &str| !booked.is_empty() && !instance.is_empty() && booked != instance;
        self.bookings_of(row).any(|booking| {
            *booking.gpu_uuid == *place.gpu_uuid
                && !is_other_instance(&booking.mig_uuid)
                && gap(booking.period, period) < 0
        })
    }

    /// A process may outlive its reservation, and a job's number comes round again.
    fn nearest_booking<R: Row>(&self, row: &R) -> Option<&Booking> {
        let period = Period::of(row.as_any().place())?;
        self.bookings_of(row).min_by_key(|booking| (gap(booking.period, period), &booking.account))
    }

    fn bookings_of<'a, R: Row>(
        &'a self,
        row: &R,
    ) -> impl Iterator<Item = &'a Booking> + use<'a, R> {
        let host = row.as_any().place().host;
        let of_host = self.bookings.as_ref().and_then(|bookings| bookings.get(host));
        let holders = [row.get(const { column("job") }), row.get(const { column("pod") })];
        holders.map(|holder| of_host?.get(holder.text())).into_iter().flatten().flatten()
    }
}

/// Negative if they overlap.
pub fn gap(one: Period, other: Period) -> i64 {
    one.start.max(other.start) - one.end.min(other.end)
}
