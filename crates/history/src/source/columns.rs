//! Which columns are to be read.

use model::column::ColumnName;
use model::rows::{ABSENT, CommonColumns, EventColumn, GpuColumn, Row, Table};

/// A choice of columns in each table. The times come with every table that is chosen.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct ColumnSet {
    /// For each table, a bit for each position.
    used: [u64; Table::COUNT],
    /// Those whose values are not needed, but in which text that is no value damages the row.
    checked: [u64; Table::COUNT],
    /// Those that only stand in for a used column where that is unknown. See [`Self::with_spare`].
    spare: [u64; Table::COUNT],
}

const _: () = assert!(Table::MOST_COLUMNS <= u64::BITS as usize);

impl ColumnSet {
    pub const EVERYTHING: Self = Self { used: [u64::MAX; _], checked: [0; _], spare: [0; _] };

    /// These tables, and no more than their times.
    pub fn of(tables: &[Table]) -> Self {
        tables.iter().copied().fold(Self::default(), Self::with_table)
    }

    pub fn with_table(mut self, table: Table) -> Self {
        self.used[table as usize] |= 1 << table.common().start | 1 << table.common().end;
        self
    }

    pub fn with_all(mut self, table: Table) -> Self {
        self.used[table as usize] = u64::MAX;
        self
    }

    pub fn with<C: ColumnName>(mut self, columns: &[C]) -> Self {
        self.used[C::Row::TABLE as usize] |= bits(columns);
        self.with_table(C::Row::TABLE)
    }

    pub fn checking<C: ColumnName>(mut self, columns: &[C]) -> Self {
        self.checked[C::Row::TABLE as usize] |= bits(columns);
        self
    }

    /// To save time, our own Parquet is read without them where its footer shows that the used
    /// columns are all known.
    pub fn with_spare<C: ColumnName>(mut self, columns: &[C]) -> Self {
        self.spare[C::Row::TABLE as usize] |= bits(columns);
        self
    }

    pub fn without_spares(self) -> Self {
        Self { spare: [0; _], ..self }
    }

    /// Adds the columns at these positions, in each table that it has already.
    pub fn with_positions<P>(mut self, positions: impl Fn(Table) -> P) -> Self
    where
        P: IntoIterator<Item = usize>,
    {
        for (table, used) in Table::ALL.into_iter().zip(&mut self.used) {
            for position in positions(table) {
                if *used != 0 && position != ABSENT {
                    *used |= 1 << position;
                }
            }
        }
        self
    }

    /// The same for columns that mean the same in every table.
    pub fn with_common<const N: usize>(self, of: impl Fn(&CommonColumns) -> [usize; N]) -> Self {
        self.with_positions(|table| of(table.common()))
    }

    /// Adds what shows that rows of its `processes` or `reservations` are missing.
    pub fn showing_gaps(mut self) -> Self {
        if self.has_table(Table::Processes) {
            self = self.with(&[GpuColumn::process_count]);
        }
        if self.has_table(Table::Reservations) {
            self = self.with(&[EventColumn::event]).with_common(|at| [at.job, at.pod]);
        }
        self
    }

    pub fn and(mut self, other: Self) -> Self {
        for table in 0..Table::COUNT {
            self.used[table] |= other.used[table];
            self.checked[table] |= other.checked[table];
            self.spare[table] |= other.spare[table];
        }
        self
    }

    #[inline]
    pub fn has_table(&self, table: Table) -> bool {
        self.used[table as usize] != 0
    }

    pub fn has_all_of(&self, table: Table) -> bool {
        self.used[table as usize] == u64::MAX
    }

    #[inline]
    pub fn uses<C: ColumnName>(&self, column: C) -> bool {
        self.uses_column(C::Row::TABLE, column.position())
    }

    /// Whether its values are needed, rather than only checked.
    #[inline]
    pub fn uses_column(&self, table: Table, position: usize) -> bool {
        (self.used[table as usize] | self.spare[table as usize]) >> position & 1 == 1
    }

    pub fn has_column(&self, table: Table, position: usize) -> bool {
        self.uses_column(table, position) || self.checked[table as usize] >> position & 1 == 1
    }
}

fn bits(columns: &[impl ColumnName]) -> u64 {
    columns.iter().fold(0, |bits, column| bits | 1 << column.position())
}
