//! What a column is. The header, the cells, the reader, the export types and the reference in
//! `docs/` all come from the tables that `table!` declares.

use chrono::{DateTime, Utc};

pub struct Column<R> {
    pub name: &'static str,
    pub kind: Kind,
    pub merge: Merge,
    pub get: for<'a> fn(&'a R) -> Cell<'a>,
    /// A cell of another kind than the column's makes the value unknown.
    pub set: fn(&mut R, Cell<'_>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Time,
    Integer,
    Decimal,
    /// A name or identifier, quoted only if it has to be.
    Text,
    /// Text that users control: always quoted.
    FreeText,
}

impl Kind {
    #[inline]
    pub fn is_text(self) -> bool {
        matches!(self, Self::Text | Self::FreeText)
    }
}

/// A [`Column`] without its row type, for code that serves every table.
#[derive(Clone, Copy, Debug)]
pub struct ColumnSpec {
    pub name: &'static str,
    pub help: &'static str,
    pub kind: Kind,
    pub merge: Merge,
}

/// The name of a column, such as `GpuColumn::power_w`.
pub trait ColumnName: Copy {
    type Row: crate::rows::Row;

    fn position(self) -> usize;
}

/// How the values of consecutive rows combine into one row. Unknown values are passed over.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Merge {
    /// Rows merge only if they agree on it.
    Key,
    First,
    Last,
    Sum,
    Max,
    /// Weighted by `duration_s`.
    Mean,
    /// A list of names joined by `|`.
    Union,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Cell<'a> {
    Unknown,
    Time(DateTime<Utc>),
    Integer(i64),
    Decimal(f64),
    Text(&'a str),
}

impl<'a> Cell<'a> {
    #[inline]
    pub fn time(self) -> Option<DateTime<Utc>> {
        if let Self::Time(time) = self { Some(time) } else { None }
    }

    #[inline]
    pub fn decimal(self) -> Option<f64> {
        if let Self::Decimal(value) = self { Some(value) } else { None }
    }

    /// Empty if it is unknown.
    #[inline]
    pub fn text(self) -> &'a str {
        if let Self::Text(text) = self { text } else { "" }
    }
}

/// A type that a row can hold.
pub trait Field {
    fn cell(&self) -> Cell<'_>;
    fn assign(&mut self, cell: Cell<'_>);
}

macro_rules! optional_field {
    ($type:ty, $variant:ident) => {
        impl Field for Option<$type> {
            #[inline]
            fn cell(&self) -> Cell<'_> {
                self.map_or(Cell::Unknown, Cell::$variant)
            }

            fn assign(&mut self, cell: Cell<'_>) {
                *self = match cell {
                    Cell::$variant(value) => Some(value),
                    _ => None,
                };
            }
        }
    };
}

optional_field!(DateTime<Utc>, Time);
optional_field!(i64, Integer);
optional_field!(f64, Decimal);

/// Empty text is unknown, as in the files. Assigning keeps the buffer, so a reader can reuse a row.
impl Field for String {
    #[inline]
    fn cell(&self) -> Cell<'_> {
        match self.as_str() {
            "" => Cell::Unknown,
            text => Cell::Text(text),
        }
    }

    fn assign(&mut self, cell: Cell<'_>) {
        self.clear();
        if let Cell::Text(text) = cell {
            self.push_str(text);
        }
    }
}

/// The field type of each [`Kind`], under the kind's name.
pub mod field {
    pub type Time = Option<chrono::DateTime<chrono::Utc>>;
    pub type Integer = Option<i64>;
    pub type Decimal = Option<f64>;
    pub type Text = String;
    pub type FreeText = String;
}

/// Declares a row type, the enum of its columns' names, and its columns: `name: Kind, Merge;`, each under its help text.
macro_rules! table {
    (
        $(#[$row_doc:meta])*
        $row:ident, $names:ident {
            $($(#[doc = $help:literal])+ $name:ident: $kind:ident, $merge:ident;)+
        }
    ) => {
        $(#[$row_doc])*
        #[derive(Clone, Debug, Default, PartialEq)]
        pub struct $row {
            $($(#[doc = $help])+ pub $name: $crate::column::field::$kind,)+
        }

        impl $row {
            pub(super) const DECLARED_COLUMNS: &'static [$crate::column::Column<Self>] = &[$(
                $crate::column::Column {
                    name: stringify!($name),
                    kind: $crate::column::Kind::$kind,
                    merge: $crate::column::Merge::$merge,
                    get: |row| $crate::column::Field::cell(&row.$name),
                    set: |row, cell| $crate::column::Field::assign(&mut row.$name, cell),
                },
            )+];

            pub(super) const SPECS: &'static [$crate::column::ColumnSpec] = &[$(
                $crate::column::ColumnSpec {
                    name: stringify!($name),
                    help: concat!($($help),+).trim_ascii(),
                    kind: $crate::column::Kind::$kind,
                    merge: $crate::column::Merge::$merge,
                },
            )+];
        }

        #[allow(non_camel_case_types, reason = "they are spelled as in the header")]
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum $names {
            $($name,)+
        }

        impl $crate::column::ColumnName for $names {
            type Row = $row;

            fn position(self) -> usize {
                self as usize
            }
        }

        impl<'a> $crate::block::View<'a, $row> {
            $($crate::column::accessor!($kind $name $names 'a);)+
        }
    };
}

macro_rules! accessor {
    (Time $name:ident $names:ident $a:lifetime) => {
        $crate::column::accessor!($name $names time_at $crate::column::field::Time);
    };
    (Integer $name:ident $names:ident $a:lifetime) => {
        $crate::column::accessor!($name $names integer_at Option<i64>);
    };
    (Decimal $name:ident $names:ident $a:lifetime) => {
        $crate::column::accessor!($name $names number_at Option<f64>);
    };
    ($text:ident $name:ident $names:ident $a:lifetime) => {
        $crate::column::accessor!($name $names name_at &$a $crate::block::Name);
    };
    ($name:ident $names:ident $read:ident $type:ty) => {
        #[inline]
        pub fn $name(self) -> $type {
            self.$read($names::$name as usize)
        }
    };
}

pub(crate) use {accessor, table};

/// Whether it is one of the times that every row needs.
pub fn places_the_row(column: &str) -> bool {
    matches!(column, "timestamp" | "interval_start")
}
