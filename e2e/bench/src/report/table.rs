//! A Markdown table, padded so that it reads well in a terminal too.

use std::fmt;

pub struct Table {
    header: Vec<String>,
    rows: Vec<Vec<String>>,
}

impl Table {
    pub fn new(header: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { header: header.into_iter().map(Into::into).collect(), rows: Vec::new() }
    }

    pub fn row(&mut self, cells: impl IntoIterator<Item = String>) {
        let cells: Vec<_> = cells.into_iter().collect();
        assert_eq!(cells.len(), self.header.len(), "a row needs a cell in every column");
        self.rows.push(cells);
    }

    fn width(&self, column: usize) -> usize {
        let rows = self.rows.iter().chain([&self.header]);
        rows.map(|row| row[column].chars().count()).fold(3, usize::max)
    }
}

impl fmt::Display for Table {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let widths: Vec<_> = (0..self.header.len()).map(|column| self.width(column)).collect();
        let rule = widths.iter().map(|&width| "-".repeat(width)).collect();
        for row in [&self.header, &rule].into_iter().chain(&self.rows) {
            writeln!(f)?;
            for (cell, width) in row.iter().zip(&widths) {
                write!(f, "| {cell:width$} ")?;
            }
            write!(f, "|")?;
        }
        Ok(())
    }
}
