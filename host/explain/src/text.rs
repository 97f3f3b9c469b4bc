use std::fmt;

use console::{Alignment, measure_text_width, pad_str};

use crate::Explanation;
use crate::tables::{Table, name, percent};

const BAR_WIDTH: f64 = 30.0;

impl fmt::Display for Explanation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let verdict = &self.verdict;
        writeln!(f, "{}: {}", name(&self.dataset), self.headline())?;
        for warning in &self.warnings {
            writeln!(f, "warning: {warning}")?;
        }
        writeln!(f, "\nLimited by {}: {}.", verdict.limit, verdict.cause)?;
        if !verdict.advice.is_empty() {
            writeln!(f, "{}.", verdict.advice)?;
        }
        if !self.cost.lines.is_empty() {
            writeln!(f, "\n{}", self.cost)?;
        }
        writeln!(f, "\nWhat bound the run")?;
        for (layer, &share) in &verdict.shares {
            let bar = "█".repeat((share * BAR_WIDTH).round() as usize);
            writeln!(
                f,
                "{}",
                format!("  {:<18} {:>4} {bar}", layer.in_words(), percent(share)).trim_end()
            )?;
        }
        self.tables()
            .iter()
            .try_for_each(|table| write!(f, "\n{table}"))
    }
}

impl fmt::Display for Table {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let lines = || [&self.header].into_iter().chain(&self.rows);
        let width = |index: usize| {
            lines()
                .map(|cells| measure_text_width(&cells[index]))
                .max()
                .unwrap_or(0)
        };
        let widths: Vec<_> = (0..self.header.len()).map(width).collect();
        writeln!(f, "{}", self.title)?;
        for cells in lines() {
            for (index, cell) in cells.iter().enumerate() {
                let side = if index < self.text_columns {
                    Alignment::Left
                } else {
                    Alignment::Right
                };
                write!(f, "  {}", pad_str(cell, widths[index], side, None))?;
            }
            writeln!(f)?;
        }
        Ok(())
    }
}
