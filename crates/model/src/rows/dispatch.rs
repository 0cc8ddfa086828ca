//! Turns the list of tables into the types and macros that reach each of them.

/// Takes `name: TableVariant => AnyRowVariant(RowType),` for each table.
macro_rules! tables {
    ($($name:ident: $table:ident => $variant:ident($row:ident),)+) => {
        dispatch::types!($($name $table $variant $row)+);
        dispatch::macros!(($) $($table $variant $row)+);
    };
}

macro_rules! types {
    ($($name:ident $table:ident $variant:ident $row:ident)+) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, clap::ValueEnum)]
        #[derive(serde::Serialize, serde::Deserialize)]
        pub enum Table {
            $(#[value(name = stringify!($name))] $table,)+
        }

        impl Table {
            pub const COUNT: usize = [$(Self::$table),+].len();
            pub const ALL: [Self; Self::COUNT] = [$(Self::$table),+];

            /// In file order.
            #[inline]
            pub const fn columns(self) -> &'static [ColumnSpec] {
                match self {
                    $(Self::$table => $row::SPECS,)+
                }
            }

            /// Where it has the columns that mean the same in every table.
            #[inline]
            pub fn common(self) -> &'static CommonColumns {
                const ALL: &[CommonColumns; Table::COUNT] = &[$(CommonColumns::of($row::SPECS)),+];
                &ALL[self as usize]
            }

            pub fn name(self) -> &'static str {
                match self {
                    $(Self::$table => stringify!($name),)+
                }
            }
        }

        /// A row of whichever table.
        #[derive(Clone, Copy, Debug, PartialEq)]
        pub enum AnyRow<'a> {
            $($variant(&'a $row),)+
        }

        impl AnyRow<'_> {
            #[inline]
            pub fn table(self) -> Table {
                match self {
                    $(Self::$variant(_) => Table::$table,)+
                }
            }
        }

        /// Some rows of each table, under the table's name.
        #[derive(Debug, Default)]
        pub struct Rows {
            $(pub $name: Vec<$row>,)+
        }

        impl Rows {
            pub fn push(&mut self, row: AnyRow<'_>) {
                match row {
                    $(AnyRow::$variant(row) => self.$name.push(row.clone()),)+
                }
            }
        }

        $(impl Row for $row {
            const TABLE: Table = Table::$table;
            const COLUMNS: &'static [Column<Self>] = Self::DECLARED_COLUMNS;

            #[inline]
            fn as_any(&self) -> AnyRow<'_> {
                AnyRow::$variant(self)
            }
        })+
    };
}

/// `$d` is a dollar sign, which a macro cannot write by itself.
macro_rules! macros {
    (($d:tt) $($table:ident $variant:ident $row:ident)+) => {
        /// `with_row_type!(table, R => body)` evaluates `body` with `R` as that table's row type.
        #[macro_export]
        macro_rules! with_row_type {
            ($d table:expr, $d alias:ident => $d body:expr) => {
                match $d table {
                    $($crate::rows::Table::$table => {
                        type $d alias = $crate::rows::$row;
                        $d body
                    })+
                }
            };
        }

        /// `with_row!(any_row, row => body)` evaluates `body` with `row` as the row inside.
        #[macro_export]
        macro_rules! with_row {
            ($d any:expr, $d inner:ident => $d body:expr) => {
                match $d any {
                    $($crate::rows::AnyRow::$variant($d inner) => $d body,)+
                }
            };
        }

        pub use {with_row, with_row_type};
    };
}

pub(super) use {macros, tables, types};
