//! Each program's time over that of its best peer, as figures and as a chart.

use crate::measure::Bench;
use crate::operations::LEN;
use crate::targets::figure;

/// The names of the two groups of programs.
pub const TUNED: &str = "programs that ndstream was tuned on";
pub const COLD: &str = "programs that were written cold";

/// No program's ratio should be above this.
const MOST: f64 = 1.5;
/// A program has a ratio only if this many of the four peers were timed. Beside fewer, ndstream would look too good.
const LEAST_PEERS: usize = 3;
/// The chart's axis is logarithmic, and has these marks.
const MARKS: [f64; 7] = [0.25, 0.5, 1.0, 2.0, 4.0, 8.0, 16.0];

/// A program's time, and its ratios to the best peer without and with PyTorch's replay of it as one graph.
fn measured(bench: &Bench, name: &str) -> Option<(f64, [f64; 2])> {
    let prefix: String = format!("{name} program best peer:");
    if bench.figures().filter(|(name, ..)| name.starts_with(&prefix)).count() < LEAST_PEERS {
        return None;
    }
    let time = |side: &str| bench.best(&format!("{name} program{side}"), LEN);
    let (ours, theirs): (f64, f64) = (time("")?, time(" best peer")?);
    Some((ours, [ours / theirs, ours / theirs.min(time(" as one graph").unwrap_or(theirs))]))
}

/// Notes the ratio of each program in a `group`, and the geometric means.
pub fn note<'a>(bench: &mut Bench, names: impl Iterator<Item = &'a str>, group: &str) {
    let mut all: Vec<[f64; 2]> = Vec::new();
    for name in names {
        if let Some((_, ratios)) = measured(bench, name) {
            bench.note(&format!("{name} (ratio), of {group}"), LEN, ratios[0]);
            all.push(ratios);
        }
    }
    for (kind, suffix) in
        ["", ", against graphs too"].into_iter().enumerate().filter(|_| !all.is_empty())
    {
        let product: f64 = all.iter().map(|ratios: &[f64; 2]| ratios[kind]).product();
        bench.note(
            &format!("{group} (mean ratio{suffix})"),
            LEN,
            product.powf(1.0 / all.len() as f64),
        );
    }
}

/// An SVG with a bar for each program, if any has a ratio.
pub fn chart(bench: &Bench) -> Option<String> {
    let x = |ratio: f64| 420.0 + 70.0 * ratio.clamp(0.2, 20.0).log2();
    let text = |x: f64, y: f64, style: &str, text: &str| {
        format!("<text x='{x:.0}' y='{y:.0}' {style}>{text}</text>\n")
    };
    let (mut body, mut y): (String, f64) = (String::new(), 84.0);
    for group in [TUNED, COLD] {
        let suffix: String = format!(" (ratio), of {group}");
        let names = bench.figures().filter_map(|(name, ..)| name.strip_suffix(&suffix));
        let mut rows: Vec<(&str, (f64, [f64; 2]))> =
            names.filter_map(|name: &str| Some((name, measured(bench, name)?))).collect();
        rows.sort_by(|a, b| a.1.1[0].total_cmp(&b.1.1[0]));
        if !rows.is_empty() {
            body += &text(8.0, y + 22.0, "font-weight='bold'", &format!("{} {group}", rows.len()));
            y += 26.0;
        }
        for (name, (time, [ratio, with_graphs])) in rows {
            y += 17.0;
            let colour: &str = if ratio <= 1.0 {
                "#1f6fb2"
            } else if ratio <= MOST {
                "#9ca3af"
            } else {
                "#d9480f"
            };
            body += &text(8.0, y, "", &name.replace('_', " "));
            body += &text(215.0, y, "text-anchor='end'", &figure(time));
            body += &text(255.0, y, "text-anchor='end'", &format!("{ratio:.2}"));
            body += &format!(
                "<path d='M{:.1} {:.0}H{:.1}' stroke='{colour}' stroke-width='11'/>\n",
                x(1.0),
                y - 4.0,
                x(ratio)
            );
            body += &format!("<circle cx='{:.1}' cy='{:.0}' r='2.5'/>\n", x(with_graphs), y - 4.0);
        }
    }
    let height: f64 = y + 12.0;
    let mut svg: String = format!(
        "<svg xmlns='http://www.w3.org/2000/svg' viewBox='0 0 740 {height}' font-family='sans-serif' font-size='12'>\n\
         <rect width='740' height='{height}' fill='white'/>\n"
    );
    let title: String =
        format!("ndstream's time over that of the best peer, on an {}", bench.device.info().name());
    svg += &text(8.0, 22.0, "font-size='15'", &title);
    svg += &text(
        8.0,
        42.0,
        "",
        "A bar to the left is faster. A dot counts PyTorch's replay of the whole program as one CUDA graph among the peers.",
    );
    svg += &(text(215.0, 76.0, "text-anchor='end'", "ms")
        + &text(255.0, 76.0, "text-anchor='end'", "ratio"));
    for mark in MARKS {
        let colour: &str = if mark == 1.0 { "black" } else { "#e5e7eb" };
        svg += &format!("<path d='M{:.1} 82V{height}' stroke='{colour}'/>\n", x(mark));
        svg += &text(x(mark), 76.0, "text-anchor='middle'", &mark.to_string());
    }
    (!body.is_empty()).then(|| svg + &body + "</svg>\n")
}
