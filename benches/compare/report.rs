//! The tables that the benchmark ends with.

use crate::measure::{Bench, size_name};
use crate::targets::{self, figure};

/// Figures that have no rival, beside those of peak memory.
const SINGLES: &[&str] = &[
    "opening, ordinary",
    "busy during a long kernel (cores)",
    "busy between jobs (cores)",
    "huge pinned (MiB)",
    "huge on the device (MiB)",
    "sum error (parts per million)",
];

/// Markdown, with each comparison beside its goal, and then the figures that have no rival.
pub fn tables(bench: &Bench) -> String {
    let mut page: String = targets::table(bench);
    page +=
        "\n| Without a rival, in ms unless it says otherwise | Size | Figure |\n|---|--:|--:|\n";
    for (name, len, value) in
        bench.figures().filter(|own| SINGLES.contains(&own.0) || own.0.contains("peak"))
    {
        page += &format!("| {name} | {} | {} |\n", size_name(len), figure(value));
    }
    page
}
