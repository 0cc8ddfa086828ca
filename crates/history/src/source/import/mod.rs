//! Turns other tools' logs, and gpulogd's own after a spreadsheet saved them, into rows.
//!
//! The interface is two calls: [`survey`] looks through a file and settles how it is to be read,
//! and [`read`] gives its rows. It also reads the one other table that people make themselves, the
//! [`account_map`].

mod account_map;
mod cell;
mod columns;
mod format;
mod formats;
mod read;
mod scan;
mod series;
mod survey;
mod text;

use std::time::Duration;

use model::zone::Zone;

pub use self::account_map::account_map;
pub use self::cell::spelling::{DateOrder, DecimalMark};
pub use self::columns::meaning::check_given;
pub use self::format::Refusal;
pub use self::formats::KNOWN_FORMATS;
pub use self::formats::which_table::{HeaderOf, of_header as table_of_names};
pub(super) use self::read::read;
pub use self::survey::{OpenTo, Survey, survey};

/// What the user's flags say, where a file may not.
#[derive(Clone, Debug, Default)]
pub struct Hints {
    pub zone: Zone,
    /// The columns of other tools' logs.
    pub columns: Vec<String>,
    /// The spacing of samples that have no times.
    pub assume_interval: Option<Duration>,
    /// How many GPUs take turns in a log that does not name them.
    pub assume_gpus: Option<usize>,
    pub date_order: Option<DateOrder>,
    pub decimal_mark: Option<DecimalMark>,
}
