//! All that reads gpulogd's logs. It cannot see the driver, and the recorder needs nothing of it.
//!
//! ```text
//! files ──source──> blocks of typed columns ──frames──> each host's frames, in time order
//!
//! frames ──> charges ──> report     totals by any keys, the bill, the page's tables
//!        ──> runs ─────> explain    what ran, and findings about it
//!        ──> bins ─────> plot       the time series of every chart
//!        ──> rows ─────> export     rows in other formats, and events
//! ```
//!
//! A command calls [`source::Logs::find`] with paths and a [`filter::Filter`], and then
//! [`source::Logs::fold`] with a [`frames::Fold`]. A fold names the columns that it wants, and is
//! given one [`frames::Frame`] at a time: all that one host logged for one interval. By then it has
//! been settled which GPU each row means, which source wins and what is missing.
//!
//! Each question has a folder with its fold, its result and, in `print`, its output. [`page`] puts
//! reports, explanations and charts into HTML. [`fleet`] alone needs no fold: it reads only the ends
//! of the latest files, for `status --all` and `top DIR`.

pub mod events;
pub mod explain;
pub mod export;
pub mod filter;
pub mod fleet;
pub mod frames;
pub mod output;
pub mod page;
mod panics;
mod parquet_notes;
pub mod plot;
pub mod report;
pub mod runs;
pub mod source;
pub mod spool;
mod words;
