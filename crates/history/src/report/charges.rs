//! Divides each GPU's time and energy in a frame among holders, users and no one.
//!
//! Every total, bill and page groups these charges. On each GPU they add up to its own rows, plus
//! the reserved time in which it was down, so any keys give one total.

use model::event::EventKind;
use model::periods::MINUTE;
use model::rows::{
    EventColumn, EventRow, GpuColumn, GpuRow, ProcessColumn, ProcessRow, ReservationColumn,
    ReservationRow, Table,
};

use super::exact::{Amount, Sum, Total, totals};
use super::prices::Bill;
use crate::frames::{Entry, Frame, WHOLE_HOST};
use crate::source::ColumnSet;

/// Longer rows have been resampled, and no longer say well enough what happened when.
pub const LONGEST_FINE_ROW: i64 = 5 * MINUTE + 5000;
/// A row's times are in whole milliseconds, and from another clock than its seconds.
const ROUNDING_S: f64 = 0.003;
/// How far two tools' samples of the same GPU may be out of step, at least.
const OUT_OF_STEP_S: f64 = 60.0;

/// What one row of `processes` or `reservations` is charged. A row of `gpus` is charged what they
/// leave to no one.
#[derive(Clone, Copy, Default)]
pub struct Charge {
    pub used: Amount,
    /// Only under [`Bill::Reserved`].
    pub billed: Amount,
    /// The part of a reservation in which its GPU was down.
    pub down: Sum,
    /// Of what is left to no one: how many rows were charged before it.
    pub holder_rows: u64,
}

totals! {
    /// Where the charges may be wrong, in seconds.
    #[derive(Clone, Copy, Default)]
    pub struct Doubts {
        /// Processes' time for which their GPUs' rows have no room.
        pub overcharged: Sum,
        /// Processes' time on GPUs that cannot be matched with those that have readings.
        pub unmatched: Sum,
        /// Others' use that coarse rows do not place inside or outside a reservation.
        pub unplaced: Sum,
        /// Down time in coarse rows in which the recorder was also paused.
        pub maybe_paused: Sum,
    }
}

/// One host's.
#[derive(Default)]
pub struct Ledger {
    pub bill: Bill,
    /// By GPU.
    books: Vec<Books>,
    of_reservations: Vec<Charge>,
    of_processes: Vec<Charge>,
    of_gpus: Vec<Charge>,
    /// For each process of the frame, see [`Books::scope_of`].
    places: Vec<Option<(usize, bool)>>,
    /// What is still to be taken from any GPU's free time, for processes on an unmatched one.
    debt: Sum,
    pub doubts: Doubts,
}

/// One GPU's.
#[derive(Default)]
struct Books {
    now: FrameTotals,
    scopes: Vec<Scope>,
    /// The jobs and pods that hold each of those, by its position.
    holders: Vec<(usize, u64)>,
    has_had_rows: bool,
    /// At the end of its last row.
    was_down: bool,
    /// What is still to be taken from its free time, since its processes' rows were ahead of its own.
    debt: Sum,
}

#[derive(Clone, Copy, Default)]
struct FrameTotals {
    rows: u32,
    holder_rows: u64,
    recorded: Amount,
    /// The part of its rows that has no readings, by the recorder's word.
    unread_s: f64,
    /// What its processes' rows add up to, where some of it has none.
    claimed_s: f64,
    is_down: bool,
    used: Amount,
    /// Whether `used` comes out of the time that its own rows record.
    is_matched: bool,
    /// The most reserved time that its readings could cover.
    readable_s: f64,
    /// What its holders are billed of the recorded time.
    reserved: Amount,
    /// Use outside reservations, before it is held to what they leave.
    priced: Amount,
}

/// The reservations of a whole GPU or of one MIG instance, and the use of that.
#[derive(Default)]
struct Scope {
    mig_uuid: u64,
    /// For how long it was reserved.
    wall_s: f64,
    /// That, as a share of the GPU's time.
    reserved_s: f64,
    unused_s: Option<f64>,
    own_s: f64,
    others_s: f64,
    has_chosen_others: bool,
    /// The parts of `own_s` and `others_s` that lie outside the reservations, from 0 to 1.
    own_outside: f64,
    others_outside: f64,
}

/// The part of `amount` that there is room for, from 0 to 1.
#[inline]
fn part_within(amount: f64, room: f64) -> f64 {
    if amount > room && amount > 0.0 { room.max(0.0) / amount } else { 1.0 }
}

fn has_pause(frame: &Frame<'_>) -> bool {
    frame.rows::<EventRow>().any(|it| it.is(EventKind::Gap))
}

impl Ledger {
    pub fn new(bill: Bill) -> Self {
        Self { bill, ..Self::default() }
    }

    /// Adds what it takes to tell when a reserved GPU was down, and what a reservation covers.
    pub fn with_reservation_columns(wanted: ColumnSet) -> ColumnSet {
        use ReservationColumn as R;
        let wanted = wanted.with(&[R::duration_s, R::reserved_time_s, R::unused_time_s]);
        let wanted = wanted.with(&[R::reserved_energy_j, R::mig_uuid, R::job, R::pod]);
        let wanted = wanted.with(&[GpuColumn::status]).with(&[EventColumn::event]);
        match wanted.has_table(Table::Processes) {
            true => wanted.with(&[ProcessColumn::mig_uuid, ProcessColumn::job, ProcessColumn::pod]),
            false => wanted,
        }
    }

    pub fn charge(&mut self, frame: &Frame<'_>) {
        self.open(frame);
        self.charge_reservations(frame);
        self.charge_processes(frame);
        if self.bill == Bill::Reserved {
            self.bill_processes(frame);
        }
        self.charge_no_one(frame);
    }

    /// One for each of the table's rows in the latest frame.
    #[inline]
    pub fn charges(&self, table: Table) -> &[Charge] {
        match table {
            Table::Reservations => &self.of_reservations,
            Table::Processes => &self.of_processes,
            _ => &self.of_gpus,
        }
    }

    /// Follows the host's last frame.
    pub fn close(&mut self) {
        self.books.iter().for_each(|books| self.doubts.overcharged.merge(&books.debt));
        if !self.books.iter().any(|books| books.has_had_rows) {
            self.doubts = Doubts::default();
        }
    }

    fn open(&mut self, frame: &Frame<'_>) {
        self.of_reservations.clear();
        self.of_processes.clear();
        self.of_gpus.clear();
        self.books.resize_with(frame.roster.gpus().len(), Books::default);
        for books in &mut self.books {
            books.now = FrameTotals { is_down: books.was_down, ..FrameTotals::default() };
            books.scopes.clear();
            books.holders.clear();
        }
        for gpu in frame.rows::<GpuRow>() {
            let Books { now, has_had_rows, was_down, .. } = &mut self.books[gpu.gpu];
            *was_down = !gpu.status().is_empty() && !gpu.status().eq_ignore_ascii_case("ok");
            (*has_had_rows, now.is_matched) = (true, true);
            now.rows += 1;
            let (seconds, joules) = (gpu.duration_s(), gpu.energy_j());
            now.is_down |=
                *was_down || seconds == Some(0.0) && joules.is_none() && !has_pause(frame);
            now.recorded.merge(&Amount::of(seconds, joules));
            if let (Some(seconds), false) = (seconds, gpu.is_another_tools) {
                now.unread_s += gpu.period.seconds() - seconds;
            }
        }
        if self.books.iter().any(|books| books.now.unread_s >= 1.0) {
            for process in frame.rows::<ProcessRow>() {
                self.books[process.gpu].now.claimed_s += process.gpu_time_s().unwrap_or(0.0);
            }
        }
    }

    /// Reserved time without readings is down time if the GPU was failing. If it was not, the
    /// recorder was paused, and time without logs is billed to no one.
    fn charge_reservations(&mut self, frame: &Frame<'_>) {
        use EventKind::{DriverLost, GpuLost, GpuStalled};
        // A resampled row has only its last status.
        for event in frame.rows::<EventRow>() {
            if [GpuLost, GpuStalled, DriverLost].iter().any(|kind| event.is(*kind)) {
                for (gpu, books) in self.books.iter_mut().enumerate() {
                    books.now.is_down |= event.gpu == gpu || event.gpu == WHOLE_HOST;
                }
            }
        }
        for row in frame.rows::<ReservationRow>() {
            let now = &mut self.books[row.gpu].now;
            now.readable_s += row.reserved_time_s().unwrap_or(0.0) * now.readable_part(row);
        }
        for row in frame.rows::<ReservationRow>() {
            let books = &mut self.books[row.gpu];
            let now = &mut books.now;
            let read_part = now.readable_part(row) * part_within(now.readable_s, now.room_s());
            let reserved = Sum::of(row.reserved_time_s());
            // Time without readings has no energy to bill, which must not leave the cost unknown.
            let joules =
                if read_part == 0.0 { Sum::ZERO } else { Sum::of(row.reserved_energy_j()) };
            let read = Amount::new(reserved.times(read_part), joules);
            let down = reserved.less(if now.is_down { read.seconds } else { reserved });
            if down.is_positive() && row.period.millis() > LONGEST_FINE_ROW && has_pause(frame) {
                self.doubts.maybe_paused.merge(&down);
            }
            now.holder_rows += 1;
            now.reserved.merge(&read);
            let mut charge = Charge { down, ..Charge::default() };
            if self.bill == Bill::Reserved {
                charge.billed = read;
                charge.billed.seconds.merge(&down);
                books.reserve(row, read_part);
            }
            self.of_reservations.push(charge);
        }
    }

    fn charge_processes(&mut self, frame: &Frame<'_>) {
        for rows in frame.table(Table::Processes).chunk_by(|a, b| a.gpu == b.gpu) {
            let now = &mut self.books[rows[0].gpu].now;
            let (mut all, mut is_another_tools) = (now.used, false);
            self.of_processes.extend(rows.iter().map(|process| {
                let used = now.share_of(process.typed());
                all.merge(&used);
                is_another_tools |= process.is_another_tools;
                Charge { used, ..Charge::default() }
            }));
            now.used = all;
            now.holder_rows += rows.len() as u64;
            // The recorder's rows come together, so there a lack of the GPU's is a gap in the logs.
            now.is_matched |= is_another_tools;
        }
    }

    /// Reserved time is billed to its holder, so a process pays only for its use outside that.
    fn bill_processes(&mut self, frame: &Frame<'_>) {
        let processes = || frame.rows::<ProcessRow>();
        self.places.clear();
        for (process, Charge { used, .. }) in processes().zip(&self.of_processes) {
            let books = &mut self.books[process.gpu];
            let scope = books.scope_of(process);
            match scope {
                Some((at, true)) => books.scopes[at].own_s += used.seconds.or_zero(),
                Some((at, false)) => {
                    books.scopes[at].others_s += used.seconds.or_zero();
                    books.scopes[at].has_chosen_others |= process.is_chosen;
                }
                None => {}
            }
            self.places.push(scope);
        }
        let span = frame.span.unwrap_or_default();
        for Books { now, scopes, .. } in &mut self.books {
            for scope in scopes {
                let open_s =
                    scope.place_use(if now.rows > 0 { now.room_s() } else { span.seconds() });
                if span.millis() > LONGEST_FINE_ROW && scope.has_chosen_others {
                    self.doubts.unplaced.add(Some(open_s));
                }
            }
        }
        for ((process, charge), scope) in processes().zip(&mut self.of_processes).zip(&self.places)
        {
            let Books { now, scopes, .. } = &mut self.books[process.gpu];
            charge.billed = match *scope {
                Some((at, true)) => charge.used.times(scopes[at].own_outside),
                Some((at, false)) => charge.used.times(scopes[at].others_outside),
                None => charge.used,
            };
            now.priced.merge(&charge.billed);
        }
        for (process, charge) in processes().zip(&mut self.of_processes) {
            charge.billed = self.books[process.gpu].now.within_unreserved(charge.billed);
        }
    }

    fn charge_no_one(&mut self, frame: &Frame<'_>) {
        let gpus = frame.roster.gpus();
        let most_debt =
            Sum::of(Some(OUT_OF_STEP_S.max(2.0 * frame.span.unwrap_or_default().seconds())));
        for (position, books) in self.books.iter_mut().enumerate() {
            if books.now.rows > 0 || !books.now.used.seconds.is_positive() {
                continue;
            }
            let may_be = |other: usize| {
                other != position && gpus[other].cannot_be_told_from(&gpus[position])
            };
            if !books.has_had_rows && (0..gpus.len()).any(may_be) {
                self.debt.merge(&books.now.used.seconds);
                self.doubts.unmatched.merge(&books.now.used.seconds);
            } else if books.now.is_matched {
                books.owe(books.now.used.seconds, most_debt, &mut self.doubts);
            }
        }
        for row in frame.rows::<GpuRow>() {
            // Each of a GPU's rows takes its part of what the rows before it have left.
            let books = &mut self.books[row.gpu];
            let own = Amount::of(row.duration_s(), row.energy_j());
            let part;
            books.now.rows -= 1;
            let taken = if books.now.rows == 0 {
                &books.now
            } else {
                part = books.now.take(own);
                &part
            };
            let FrameTotals { used: by_processes, mut reserved, priced, holder_rows, .. } = *taken;
            let mut rest = own.seconds.less(by_processes.seconds);
            let excess = by_processes.seconds.less(own.seconds);
            if books.now.rows == 0 && excess.is_positive() {
                books.owe(excess, most_debt, &mut self.doubts);
            }
            for debt in [&mut books.debt, &mut self.debt].into_iter().filter(|it| it.is_positive())
            {
                (rest, *debt) = (rest.less(*debt), debt.less(rest));
            }
            let used = Amount::new(rest, own.joules.less(by_processes.joules));
            let billed = match self.bill {
                Bill::Used => Amount::default(),
                Bill::Reserved if books.scopes.is_empty() => used,
                Bill::Reserved => {
                    reserved.merge(&priced);
                    let Amount { seconds, joules, .. } = reserved;
                    Amount::new(own.seconds.less(seconds), own.joules.less(joules))
                }
            };
            self.of_gpus.push(Charge { used, billed, holder_rows, down: Sum::UNKNOWN });
        }
        if self.debt.is_positive() {
            self.debt = self.debt.min(most_debt.times(gpus.len() as f64));
        }
    }
}

impl FrameTotals {
    /// Without a row of its own, nothing limits what a GPU's holders are charged.
    #[inline]
    fn room_s(&self) -> f64 {
        self.recorded.seconds.value().unwrap_or(f64::INFINITY)
    }

    /// No process is charged for time in which its GPU gave no readings.
    #[inline(always)]
    fn share_of(&self, process: Entry<'_, ProcessRow>) -> Amount {
        let share = Amount::of(process.gpu_time_s(), process.energy_j());
        if self.unread_s < 1.0 {
            return share;
        }
        let part = part_within(self.claimed_s, self.room_s());
        Amount::new(share.seconds.times(part), share.joules)
    }

    #[inline]
    fn readable_part(&self, row: Entry<'_, ReservationRow>) -> f64 {
        part_within(row.duration_s().or(row.reserved_time_s()).unwrap_or(0.0), self.room_s())
    }

    /// Use outside reservations is an estimate, which must not exceed what they leave.
    #[inline]
    fn within_unreserved(&self, priced: Amount) -> Amount {
        if self.readable_s <= 0.0 || !priced.seconds.is_positive() && !priced.joules.is_positive() {
            return priced;
        }
        let held_to =
            |of: fn(&Amount) -> Sum| match of(&self.recorded).less(of(&self.reserved)).value() {
                Some(room) => of(&priced).times(part_within(of(&self.priced).or_zero(), room)),
                None => of(&priced),
            };
        Amount::new(held_to(|it| it.seconds), held_to(|it| it.joules))
    }

    /// Takes out the part of the totals that goes with one of the GPU's rows.
    fn take(&mut self, row: Amount) -> Self {
        let mut taken = *self;
        let part = part_within(self.recorded.seconds.or_zero(), row.seconds.or_zero());
        (taken.used, taken.reserved, taken.priced) =
            (self.used.times(part), self.reserved.times(part), self.priced.times(part));
        let rests = [&mut self.recorded, &mut self.used, &mut self.reserved, &mut self.priced];
        for (rest, part) in rests.into_iter().zip([row, taken.used, taken.reserved, taken.priced]) {
            *rest = Amount::new(rest.seconds.less(part.seconds), rest.joules.less(part.joules));
        }
        taken
    }
}

impl Books {
    fn owe(&mut self, seconds: Sum, most: Sum, doubts: &mut Doubts) {
        self.debt.merge(&seconds);
        doubts.overcharged.merge(&self.debt.less(most));
        self.debt = self.debt.min(most);
    }

    #[inline]
    fn reserve(&mut self, row: Entry<'_, ReservationRow>, read_part: f64) {
        let (mig_uuid, holder) = (row.mig_uuid().id(), row.job().or(row.pod()).id());
        let known = self.scopes.iter().position(|scope| scope.mig_uuid == mig_uuid);
        let position = known.unwrap_or_else(|| {
            self.scopes.push(Scope { mig_uuid, unused_s: Some(0.0), ..Scope::default() });
            self.scopes.len() - 1
        });
        let scope = &mut self.scopes[position];
        // An instance's reserved time is scaled by its size, and its duration is not.
        let wall = if mig_uuid == 0 { row.reserved_time_s() } else { row.duration_s() };
        scope.wall_s += wall.unwrap_or(0.0) * read_part;
        scope.reserved_s += row.reserved_time_s().unwrap_or(0.0) * read_part;
        scope.unused_s = scope.unused_s.zip(row.unused_time_s()).map(|(sum, more)| sum + more);
        if holder != 0 {
            self.holders.push((position, holder));
        }
    }

    /// The position of the scope that it lies in, and whether it is of that scope's holders.
    #[inline]
    fn scope_of(&self, process: Entry<'_, ProcessRow>) -> Option<(usize, bool)> {
        let of = |mig_uuid| self.scopes.iter().position(|scope| scope.mig_uuid == mig_uuid);
        let position = of(process.mig_uuid().id()).or_else(|| of(0))?;
        let holds = |holder: u64| self.holders.contains(&(position, holder));
        Some((position, holds(process.job().id()) || holds(process.pod().id())))
    }
}

impl Scope {
    /// Rows do not say when in their interval something happened. The holders' own use is taken to
    /// lie within their reservations. Others' is spread evenly, as far as the holders left room for
    /// it. Returns the seconds of that which could lie on either side.
    fn place_use(&mut self, length_s: f64) -> f64 {
        if self.wall_s + ROUNDING_S >= length_s && self.wall_s > 0.0 {
            return 0.0;
        }
        let reserved_part = if self.wall_s > 0.0 { self.wall_s / length_s } else { 0.0 };
        let unreserved_s = if self.wall_s > 0.0 {
            self.reserved_s / reserved_part - self.reserved_s
        } else {
            length_s
        };
        let left_by_own = (self.reserved_s - self.own_s).max(0.0);
        let room = match self.unused_s {
            Some(unused) if self.own_s == 0.0 => unused.min(left_by_own),
            _ => left_by_own,
        };
        let least = (self.others_s - unreserved_s).max(0.0);
        let most = room.min(self.others_s).max(least);
        let inside = (self.others_s * reserved_part).clamp(least, most);
        self.own_outside = 1.0 - part_within(self.own_s, self.reserved_s + ROUNDING_S);
        self.others_outside = 1.0 - part_within(self.others_s, inside);
        most - least
    }
}
