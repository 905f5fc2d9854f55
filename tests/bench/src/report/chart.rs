//! The ratios as bars on a logarithmic scale, each with its range and its target.

use super::measure::rounded;
use super::{Figures, Report, median};

const LABELS: f64 = 230.0;
const DECADE: f64 = 220.0;
const ROW: usize = 26;
const TOP: usize = 56;
const STYLE: &str = "text{font:13px sans-serif;fill:#222}.end{text-anchor:end}\
.mid{text-anchor:middle}.met{fill:#5aa37b}.missed{fill:#dd9a4c}.grid{stroke:#ddd}\
.range{stroke:#222}.target{stroke:#b3261e;stroke-width:3}";

fn x(ratio: f64) -> f64 {
    (LABELS + DECADE * ratio.clamp(1.0, 300.0).log10()).round()
}

impl Report {
    pub fn chart(&self) -> String {
        let compared = self.0.iter().filter(|figures| figures.is_compared());
        let targeted = compared.filter_map(|figures| Some((figures, figures.measure.target?)));
        let bars = Vec::from_iter(targeted.zip((TOP..).step_by(ROW)).map(bar));
        let (width, height) = (x(f64::MAX) + 50.0, TOP + bars.len() * ROW + 8);
        let grid = [1, 3, 10, 30, 100, 300].map(|ratio| {
            let (x, label, top) = (x(ratio.into()), TOP - 12, TOP - 6);
            format!(
                "<path class='grid' d='M{x} {top}V{height}'/>\
                 <text class='mid' x='{x}' y='{label}'>{ratio}</text>\n"
            )
        });
        format!(
            "<svg xmlns='http://www.w3.org/2000/svg' width='{width}' height='{height}'>\n\
             <style>{STYLE}</style>\n<rect width='100%' height='100%' fill='#fff'/>\n\
             <text x='{LABELS}' y='20'>Times less than Nomad: the median, its range, and the \
             target in red</text>\n{}{}</svg>\n",
            grid.concat(),
            bars.concat()
        )
    }
}

fn bar(((figures, target), top): ((&Figures, u32), usize)) -> String {
    let (ratio, (least, most)) = (median(figures.ratios()), figures.range());
    let class = if ratio >= target.into() { "met" } else { "missed" };
    let (middle, line, target) = (top + 9, top + 14, x(target.into()));
    format!(
        "<text class='end' x='{}' y='{line}'>{}</text>\
         <rect class='{class}' x='{LABELS}' y='{top}' width='{}' height='18'/>\
         <path class='range' d='M{} {middle}H{}'/><path class='target' d='M{target} {top}v18'/>\
         <text x='{}' y='{line}'>{}</text>\n",
        LABELS - 8.0,
        figures.measure.name,
        x(ratio) - LABELS,
        x(least),
        x(most),
        x(most).max(target) + 8.0,
        rounded(ratio),
    )
}
