//! The tables in Markdown, printed as they grow, and the figures for the plot.

use std::path::Path;

use crate::plot;

#[derive(Default)]
pub struct Report {
    text: String,
    pub plot: plot::Figures,
}

impl Report {
    pub fn table(&mut self, title: &str, headings: &[&str]) {
        self.line(format!("\n## {title}\n"));
        self.row(headings);
        self.line(format!("|{}", "---|".repeat(headings.len())));
    }

    pub fn row(&mut self, cells: &[&str]) {
        self.line(format!("| {} |", cells.join(" | ")));
    }

    fn line(&mut self, line: String) {
        println!("{line}");
        self.text.extend([&line, "\n"]);
    }

    pub fn save(&self, folder: &Path) {
        std::fs::create_dir_all(folder).unwrap();
        std::fs::write(folder.join("results.md"), self.text.trim_start()).unwrap();
        self.plot.draw(&folder.join("performance.svg")).unwrap();
    }
}

/// A table's cell for a target.
pub fn verdict(target: &str, is_met: bool) -> String {
    format!("{target}: {}", if is_met { "met" } else { "**missed**" })
}
