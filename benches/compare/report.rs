//! The two tables that the manual shows: the ten rows that matter, and the rest.

use crate::measure::{Bench, size_name};
use crate::targets::{self, figure};

const ALGORITHM: &[&str] = &["* best peer with streams", "* best peer from host", "* with rayon"];
const ORDINARY: &[&str] = &["* staged C++", "* ordinary PyTorch with streams", "* CuPy"];

/// What a row says, ours, its size, and the rivals, in which `*` is the first word of ours.
const HEADLINES: [(&str, &str, usize, &[&str]); 10] = [
    ("k-means, 10 steps, from host arrays", "k-means from host", 1 << 27, ALGORITHM),
    ("Logistic regression, 20 steps, from host arrays", "logistic from host", 1 << 27, ALGORITHM),
    ("z-score of columns, from and to host arrays", "z-score from host", 1 << 27, ALGORITHM),
    ("Sum of a host array", "sum from host", 1 << 27, ALGORITHM),
    ("Nine algorithms on the device, geometric mean", "nine on device", 1 << 27, &["* best peer"]),
    ("4096 x 4096 product on the device", "product on device", 1 << 27, &["* best peer"]),
    ("`add`, ordinary memory", "add ordinary", 1 << 28, ORDINARY),
    ("`add`, pinned", "add pinned", 1 << 28, &["* pinned C++", "* pinned PyTorch with streams"]),
    (
        "A process's first `add`",
        "first add ordinary",
        1 << 25,
        &[
            "add ordinary PyTorch with streams, first run",
            "add PyTorch, first run",
            "add CuPy, first run",
        ],
    ),
    ("z-score of a file, to a file", "z-score on disk", 1 << 31, &["plain on disk"]),
];

/// Figures that have no rival, beside those of peak memory.
const SINGLES: &[&str] = &[
    "opening, ordinary",
    "busy during a long kernel (cores)",
    "busy between jobs (cores)",
    "huge pinned (MiB)",
    "huge on the device (MiB)",
    "sum error (parts per million)",
];

/// The first table, and the page with the second.
pub fn tables(bench: &Bench) -> [String; 2] {
    let mut lead = String::from(
        "| Job | Size | ms | Strongest rival | ms | Ratio |\n|---|--:|--:|---|--:|--:|\n",
    );
    let mut shown = Vec::new();
    for (title, ours, len, rivals) in HEADLINES {
        let rivals =
            rivals.iter().map(|rival| rival.replace('*', ours.split(' ').next().unwrap_or(ours)));
        let timed = rivals.filter_map(|rival| Some((bench.best(&rival, len)?, rival)));
        if let Some((own, (theirs, rival))) =
            bench.best(ours, len).zip(timed.min_by(|a, b| a.0.total_cmp(&b.0)))
        {
            let (size, ratio) = (size_name(len), own / theirs);
            lead += &format!(
                "| {title} | {size} | {} | {rival} | {} | {ratio:.2} |\n",
                figure(own),
                figure(theirs)
            );
            shown.push((ours.to_owned(), rival, len));
        }
    }

    let mut page = format!(
        "# All other figures\n\nThe benchmark wrote this page on an {} with {} host threads. \
         [Performance](performance.md) has\nthe main rows, the method, and what each name means.\n\n{}",
        bench.device.info().name(),
        rayon::current_num_threads(),
        targets::table(bench, &shown),
    );
    page +=
        "\n| Without a rival, in ms unless it says otherwise | Size | Figure |\n|---|--:|--:|\n";
    for (name, len, value) in
        bench.figures().filter(|own| SINGLES.contains(&own.0) || own.0.contains("peak"))
    {
        page += &format!("| {name} | {} | {} |\n", size_name(len), figure(value));
    }
    [lead, page]
}
