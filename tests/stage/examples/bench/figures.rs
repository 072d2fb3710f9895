//! What the runs of one benchmark measured, as medians with their range.

use std::fmt;

struct Figure {
    name: String,
    unit: &'static str,
    target: Option<f64>,
    values: Vec<f64>,
}

#[derive(Default)]
pub struct Figures(Vec<Figure>);

impl Figures {
    pub fn note(&mut self, name: &str, value: f64, unit: &'static str, target: impl Into<Option<f64>>) {
        match self.0.iter_mut().find(|figure| figure.name == name && figure.unit == unit) {
            Some(figure) => figure.values.push(value),
            None => {
                self.0.push(Figure { name: name.into(), unit, target: target.into(), values: vec![value] })
            }
        }
    }

    /// The ratio is taken within each run.
    pub fn compare(&mut self, work: &str, seconds: f64, baseline: f64, target: f64) {
        self.note(work, seconds, "s", None);
        self.note(work, baseline, "s for the baseline", None);
        self.note(work, seconds / baseline, "times the baseline", target);
    }
}

impl fmt::Display for Figures {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut heading = "";
        for Figure { name, unit, target, values } in &self.0 {
            if std::mem::replace(&mut heading, name) != name {
                writeln!(f, "{name}")?;
            }
            let mut sorted = values.clone();
            sorted.sort_by(f64::total_cmp);
            let (runs, median) = (sorted.len(), sorted[sorted.len() / 2]);
            write!(f, "{median:10.2} {unit} ({:.2} to {:.2} in {runs} runs)", sorted[0], sorted[runs - 1])?;
            if let Some(target) = target {
                write!(f, ", target {target}: {}", if median <= *target { "met" } else { "MISSED" })?;
            }
            writeln!(f)?;
        }
        Ok(())
    }
}
