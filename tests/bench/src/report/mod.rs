//! The figures of a run, as tables in Markdown.

mod chart;
mod measure;

use self::measure::rounded;
pub use self::measure::{Measure, Unit};
use crate::servers::Contender;

#[derive(Default)]
pub struct Report(Vec<Figures>);

/// One of each contender's for each round.
struct Figures {
    measure: Measure,
    nomad: Vec<f64>,
    drover: Vec<f64>,
}

impl Figures {
    /// Nomad's figure over Drover's, round by round.
    fn ratios(&self) -> impl Iterator<Item = f64> + Clone {
        self.nomad.iter().zip(&self.drover).map(|(nomad, drover)| nomad / drover)
    }

    fn range(&self) -> (f64, f64) {
        (self.ratios().fold(f64::MAX, f64::min), self.ratios().fold(0.0, f64::max))
    }

    fn is_compared(&self) -> bool {
        self.ratios().next().is_some()
    }

    fn comparison(&self) -> String {
        let Measure { name, unit, target } = self.measure;
        let [nomad, drover] = [&self.nomad, &self.drover].map(|it| unit.show(median(it.clone())));
        let (ratio, (least, most)) = (median(self.ratios()), self.range());
        let times = match unit {
            Unit::Time | Unit::Bytes => {
                format!("{} ({} to {})", rounded(ratio), rounded(least), rounded(most))
            }
            Unit::Count | Unit::Share => String::new(),
        };
        let verdict = target.map_or(String::new(), |target| {
            format!("{target}, {}", if ratio >= target.into() { "met" } else { "**missed**" })
        });
        format!("| {name} | {nomad} | {drover} | {times} | {verdict} |\n")
    }

    fn alone(&self) -> String {
        let figure = median(self.nomad.iter().chain(&self.drover).copied());
        format!("| {} | {} |\n", self.measure.name, self.measure.unit.show(figure))
    }
}

impl Report {
    pub fn record(&mut self, contender: Contender, measure: Measure, value: f64) {
        eprintln!("{contender:?}: {}: {}", measure.name, measure.unit.show(value));
        let known = self.0.iter().position(|figures| figures.measure == measure);
        let at = known.unwrap_or_else(|| {
            self.0.push(Figures { measure, nomad: Vec::new(), drover: Vec::new() });
            self.0.len() - 1
        });
        match contender {
            Contender::Nomad => self.0[at].nomad.push(value),
            Contender::Drover => self.0[at].drover.push(value),
        }
    }

    pub fn tables(&self) -> String {
        let (compared, alone): (Vec<_>, Vec<_>) = self.0.iter().partition(|it| it.is_compared());
        let tables = [
            (
                "| Work | Nomad | Drover | Times less (range) | Target |\n|---|---|---|---|---|",
                String::from_iter(compared.into_iter().map(Figures::comparison)),
            ),
            ("| Work | Figure |\n|---|---|", alone.into_iter().map(Figures::alone).collect()),
        ];
        let filled = tables.into_iter().filter(|(_, rows)| !rows.is_empty());
        filled.map(|(head, rows)| format!("\n{head}\n{rows}")).collect()
    }
}

pub fn median(values: impl IntoIterator<Item = f64>) -> f64 {
    let mut values = Vec::from_iter(values);
    values.sort_by(f64::total_cmp);
    f64::midpoint(values[(values.len() - 1) / 2], values[values.len() / 2])
}
