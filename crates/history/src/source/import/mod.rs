//! Turns other tools' logs, and gpulogd's own after a spreadsheet saved them, into rows.
//!
//! The interface is two calls: [`survey`] looks through a file and settles how it is to be read,
//! and [`read`] gives its rows. This module finds and opens no files. It also reads the one other
//! table that people make themselves, the [`account_map`].

mod account_map;
mod cell;
mod columns;
mod format;
mod formats;
mod input;
mod read;
mod scan;
mod series;
mod survey;
mod text;

pub use self::account_map::account_map;
pub use self::cell::spelling::{DateOrder, DecimalMark};
pub use self::columns::meaning::check_given;
pub use self::format::Refusal;
pub use self::formats::KNOWN_FORMATS;
pub use self::formats::which_table::{HeaderOf, of_header as table_of_names};
pub use self::input::{Hints, ImportFile, OpenLines};
pub use self::read::read;
pub use self::survey::{OpenTo, Recipe, Survey, survey};
