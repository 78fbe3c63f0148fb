//! The plot of throughput against size.

use crate::measure::Bench;

const SERIES: [(&str, &str, &str); 3] = [
    ("add pinned default", "pinned arrays", "#1f6fb2"),
    ("add ordinary default", "ordinary arrays", "#d9730d"),
    ("add cpu default", "the CPU device", "#6b7280"),
];

/// `add` moves three `f32` for each element.
fn gigabytes_per_second(len: usize, milliseconds: f64) -> f64 {
    12.0 * len as f64 / milliseconds / 1e6
}

/// An SVG, if the sizes and the bare transfer were measured.
pub fn throughput(bench: &Bench) -> Option<String> {
    let bare = gigabytes_per_second(1 << 28, bench.best("add bare transfer", 1 << 28)?);
    let points = |name: &str| -> Vec<(u32, f64)> {
        let point =
            |len: usize| Some((len.ilog2(), gigabytes_per_second(len, bench.best(name, len)?)));
        bench.lens_of(name).into_iter().filter_map(point).collect()
    };
    let highest =
        SERIES.iter().flat_map(|series| points(series.0)).map(|point| point.1).reduce(f64::max)?;
    let top = (highest.max(bare) / 20.0).ceil() as u32 * 20 + 10;
    let x = |power: u32| 60.0 + f64::from(power - 10) * 36.0;
    let y = |rate: f64| 350.0 - rate / f64::from(top) * 300.0;
    let text = |x: f64, y: f64, anchor: &str, colour: &str, text: &str| {
        format!(
            "<text x='{x:.0}' y='{y:.0}' text-anchor='{anchor}' fill='{colour}'>{text}</text>\n"
        )
    };

    let mut svg = String::from(
        "<svg xmlns='http://www.w3.org/2000/svg' viewBox='0 0 740 400' font-family='sans-serif' font-size='13'>\n",
    );
    svg += "<rect width='740' height='400' fill='white'/>\n";
    svg += &text(
        60.0,
        28.0,
        "start",
        "black",
        &format!("add, 100 times, on {}: GB/s read and written", bench.device.info().name()),
    );
    for rate in (0..top).step_by(20).map(f64::from) {
        svg += &format!("<path d='M60 {:.1}H708' stroke='#e5e7eb'/>\n", y(rate));
        svg += &text(52.0, y(rate) + 4.0, "end", "black", &rate.to_string());
    }
    svg.extend(
        (10..=28)
            .step_by(2)
            .map(|power| text(x(power), 370.0, "middle", "black", &format!("2^{power}"))),
    );
    svg += &text(384.0, 392.0, "middle", "black", "f32 elements in each array");
    svg += &format!("<path d='M60 {:.1}H708' stroke='black' stroke-dasharray='6 4'/>\n", y(bare));
    svg +=
        &text(64.0, y(bare) - 6.0, "start", "black", "the fastest bare transfer of the same bytes");
    for (k, (name, label, colour)) in SERIES.into_iter().enumerate() {
        let line: String = points(name)
            .iter()
            .map(|&(power, rate)| format!("{:.1},{:.1} ", x(power), y(rate)))
            .collect();
        svg += &format!(
            "<polyline points='{line}' fill='none' stroke='{colour}' stroke-width='2.5'/>\n"
        );
        svg += &text(64.0, y(bare) + 36.0 + 18.0 * k as f64, "start", colour, label);
    }
    Some(svg + "</svg>\n")
}
