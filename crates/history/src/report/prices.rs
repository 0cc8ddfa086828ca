//! What hours and energy cost.

use std::collections::BTreeSet;
use std::str::FromStr;

use super::exact::Amount;
use super::sums::Sums;

/// Seconds times a model's price must fit the running totals.
const DEAREST_MODEL: f64 = 1e7;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum Bill {
    /// What processes held
    #[default]
    Used,
    /// What the scheduler reserved, and any use outside that
    Reserved,
}

impl Bill {
    /// What is priced.
    pub fn of(self, sums: &Sums) -> Amount {
        match self {
            Self::Used => sums.used,
            Self::Reserved => sums.billed,
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Prices {
    pub per_kwh: Option<f64>,
    /// For the models that `by_model` leaves.
    pub per_gpu_hour: Option<f64>,
    pub by_model: Vec<HourPrice>,
    /// The building's energy over the computers'.
    pub pue: Option<f64>,
    pub co2_grams_per_kwh: Option<f64>,
    pub bill: Bill,
}

/// One `--price-per-gpu-hour`.
#[derive(Clone, Debug, PartialEq)]
pub struct HourPrice {
    /// As typed. Empty for a bare price.
    pub model: String,
    pub price: f64,
}

impl FromStr for HourPrice {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let Some((model, price)) = text.rsplit_once('=') else {
            let with_models = |why| format!("{why}, or a model and its price, such as H100=2.5");
            return Ok(Self { model: String::new(), price: amount(text).map_err(with_models)? });
        };
        if words(model).is_empty() || model.contains('=') {
            return Err("expected one model and its price, such as H100=2.5: repeat the flag for \
                        each model"
                .to_owned());
        }
        let price = amount(price)?;
        if price > DEAREST_MODEL {
            return Err(format!(
                "a model's price is at most {DEAREST_MODEL}: give it in thousands"
            ));
        }
        Ok(Self { model: model.trim().to_owned(), price })
    }
}

impl HourPrice {
    pub fn fits(&self, model: &str) -> bool {
        has_words(model, &self.model)
    }
}

/// Whether each of the `wanted` words is a whole word of a model's name, in either case.
pub fn has_words(model: &str, wanted: &str) -> bool {
    words(wanted).is_subset(&words(model))
}

pub fn amount(text: &str) -> Result<f64, String> {
    match text.trim().parse::<f64>() {
        // `abs` makes -0 into 0.
        Ok(amount) if (0.0..1e12).contains(&amount) => Ok(amount.abs()),
        _ => Err("expected a number of 0 or more, such as 0.25".to_owned()),
    }
}

fn words(text: &str) -> BTreeSet<String> {
    let words = text.split(|c: char| !c.is_alphanumeric());
    words.filter(|word| !word.is_empty()).map(str::to_lowercase).collect()
}

impl Prices {
    pub fn is_set(&self) -> bool {
        self.per_kwh.is_some() || self.prices_time()
    }

    pub fn uses_energy(&self) -> bool {
        self.per_kwh.is_some() || self.co2_grams_per_kwh.is_some()
    }

    pub fn prices_time(&self) -> bool {
        self.per_gpu_hour.is_some() || !self.by_model.is_empty()
    }

    /// The price of an hour of this model. The error says what to add.
    pub fn of_model(&self, model: &str) -> Result<f64, String> {
        let mut fitting: Vec<_> = self.by_model.iter().filter(|price| price.fits(model)).collect();
        let most_words = fitting.iter().map(|price| words(&price.model).len()).max();
        fitting.retain(|price| Some(words(&price.model).len()) == most_words);
        let remedy = format!("add --price-per-gpu-hour '{model}=PRICE'");
        match fitting[..] {
            [only] => Ok(only.price),
            [] => self.per_gpu_hour.ok_or_else(|| {
                format!("{model} has no price: {remedy}, or a bare price for all other models")
            }),
            [one, other, ..] => Err(format!(
                "the prices for {} and for {} fit {model} equally well: drop one, or {remedy}",
                one.model, other.model
            )),
        }
    }

    pub fn billed_hours(&self, sums: &Sums) -> Option<f64> {
        self.bill.of(sums).seconds.hours()
    }

    /// With the building's overhead.
    pub fn billed_kwh(&self, sums: &Sums) -> Option<f64> {
        Some(self.bill.of(sums).kwh()? * self.pue.unwrap_or(1.0))
    }

    pub fn co2_kg(&self, sums: &Sums) -> Option<f64> {
        Some(self.co2_grams_per_kwh? * self.billed_kwh(sums)? / 1000.0)
    }

    pub fn of_energy(&self, sums: &Sums) -> Option<f64> {
        Some(self.per_kwh? * self.billed_kwh(sums)?)
    }

    pub fn of_time(&self, sums: &Sums) -> Option<f64> {
        let hours = self.billed_hours(sums)?;
        if self.by_model.is_empty() {
            return Some(self.per_gpu_hour? * hours);
        }
        Some(sums.priced.hours().unwrap_or(0.0))
    }

    /// Unknown if anything that has a price is.
    pub fn cost(&self, sums: &Sums) -> Option<f64> {
        match (self.per_kwh.is_some(), self.prices_time()) {
            (false, false) => None,
            (true, false) => self.of_energy(sums),
            (false, true) => self.of_time(sums),
            (true, true) => Some(self.of_energy(sums)? + self.of_time(sums)?),
        }
    }
}
