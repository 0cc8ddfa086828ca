//! The date and zone around a time of day.

use chrono::{FixedOffset, Month, NaiveDate, Weekday};

use super::spelling::{Choice, DateOrder};

pub const YEARS: std::ops::Range<u32> = 1969..3000;

fn date(year: u32, month: u32, day: u32) -> Option<NaiveDate> {
    if YEARS.contains(&year) { NaiveDate::from_ymd_opt(year as i32, month, day) } else { None }
}

/// Everything around the time of day.
#[derive(Default)]
pub struct Words {
    numbers: Vec<String>,
    month: Option<u32>,
    /// True for PM.
    pub half_of_day: Option<bool>,
    pub zone: Option<FixedOffset>,
}

impl Words {
    pub fn of(text: &str) -> Option<Self> {
        let mut words = Self::default();
        let numbers = text.split(|c: char| !c.is_ascii_digit()).filter(|number| !number.is_empty());
        words.numbers = numbers.map(str::to_owned).collect();
        for word in text.split(|c: char| !c.is_alphabetic()).filter(|word| !word.is_empty()) {
            match word.to_lowercase().as_str() {
                "am" | "上午" | "午前" | "오전" => words.half_of_day = Some(false),
                "pm" | "下午" | "午後" | "오후" => words.half_of_day = Some(true),
                "t" | "at" | "de" | "date" | "time" | "timestamp" => {}
                lower if is_weekday_or_counter(lower) => {}
                lower => match month(lower) {
                    Some(month) => words.month = Some(month),
                    None => words.zone = zone(word)?,
                },
            }
        }
        Some(words)
    }

    pub fn has_no_year(&self) -> bool {
        match &self.numbers[..] {
            [day] => self.month.is_some() && day.len() <= 2,
            numbers => numbers.is_empty(),
        }
    }

    pub fn date(&self, cell: &str, order: &mut Choice<DateOrder>) -> Option<NaiveDate> {
        let value = |text: &str| text.parse::<u32>().ok();
        let year =
            |text: &str| value(text).map(|year| if text.len() == 2 { 2000 + year } else { year });
        match (self.month, &self.numbers[..]) {
            (Some(month), [y, d]) if y.len() == 4 => date(value(y)?, month, value(d)?),
            (Some(month), [d, y]) => date(year(y)?, month, value(d)?),
            (None, [all]) if all.len() == 8 => {
                date(value(&all[..4])?, value(&all[4..6])?, value(&all[6..])?)
            }
            (None, [y, m, d]) if y.len() == 4 => date(value(y)?, value(m)?, value(d)?),
            // In 26-03-01 even the year's place is open.
            (None, [a, b, y]) if y.len() == 4 || !cell.contains(&format!("{b}-{y}")) => {
                let (day_first, month_first) =
                    (date(year(y)?, value(b)?, value(a)?), date(year(y)?, value(a)?, value(b)?));
                match (day_first, month_first) {
                    (Some(_), None) => order.witness(DateOrder::Dmy),
                    (None, Some(_)) => order.witness(DateOrder::Mdy),
                    _ if day_first == month_first => {}
                    _ => {
                        if cell.contains(&format!("{a}.{b}.")) {
                            order.presume(DateOrder::Dmy);
                        }
                        if order.decide(cell) == Some(DateOrder::Mdy) {
                            return month_first;
                        }
                    }
                }
                day_first.or(month_first)
            }
            _ => None,
        }
    }
}

/// Also as `date` prints it in German, French and Spanish. Their Tuesday, `mar`, comes before the
/// month, which then replaces it.
fn month(word: &str) -> Option<u32> {
    const OTHER_NAMES: [&str; 12] = [
        "janv ene",
        "févr",
        "mär mrz mars",
        "avr avril abr",
        "mai",
        "juin",
        "juil",
        "août ago",
        "sept",
        "okt",
        "",
        "dez déc dic",
    ];
    let other = OTHER_NAMES.iter().position(|names| names.split(' ').any(|name| name == word));
    let english = word.parse::<Month>().ok().map(|month| month.number_from_month());
    english.or(other.map(|position| position as u32 + 1))
}

/// Chinese, Japanese and Korean put a word after the year, the month and the day.
fn is_weekday_or_counter(word: &str) -> bool {
    const WORDS: &str = "mo di mi do fr sa so lun mer jeu ven sam dim mié jue vie sáb dom \
        年 月 日 년 월 화 수 목 금 토 일";
    word.parse::<Weekday>().is_ok()
        || WORDS.split(' ').any(|name| name == word)
        || ["星期", "曜日", "요일"].iter().any(|week| word.contains(week))
}

/// The offset that an abbreviation stands for. Those that several zones share (CST, IST, BST) give
/// none, which leaves the time to `--timezone`.
fn zone(word: &str) -> Option<Option<FixedOffset>> {
    let hours = match word {
        "Z" | "z" | "UTC" | "GMT" | "WET" => 0,
        "CET" | "WEST" => 1,
        "CEST" | "EET" => 2,
        "EEST" | "MSK" => 3,
        "HKT" | "SGT" => 8,
        "JST" | "KST" => 9,
        "AEST" => 10,
        "AEDT" => 11,
        "EDT" => -4,
        "EST" | "CDT" => -5,
        "MDT" => -6,
        "MST" | "PDT" => -7,
        "PST" => -8,
        _ => {
            let is_zone =
                (3..=5).contains(&word.len()) && word.ends_with('T') && word == word.to_uppercase();
            return if is_zone { Some(None) } else { None };
        }
    };
    Some(FixedOffset::east_opt(hours * 3600))
}
