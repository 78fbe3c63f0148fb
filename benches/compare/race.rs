//! Times rivals in turns. A shared machine's speed drifts, and so all of them meet the same drift.

use crate::measure::{Bench, Outcome, median_of, middle, times_of};
use std::time::{Duration, Instant};

/// A race has this many rounds, and up to the second number within [`Bench::patience`].
const ROUNDS: (usize, usize) = (7, 41);
const TURN: Duration = Duration::from_millis(10);

pub struct Rival<'a> {
    name: String,
    run: Box<dyn FnMut() -> Outcome + 'a>,
    rest: Duration,
}

impl<'a> Rival<'a> {
    pub fn new(name: impl Into<String>, run: impl FnMut() -> Outcome + 'a) -> Self {
        Self { name: name.into(), run: Box::new(run), rest: Duration::ZERO }
    }

    pub fn named(self, name: &str) -> Self {
        Self { name: name.into(), ..self }
    }

    /// One that runs `next` after each of its own runs.
    pub fn then(mut self, mut next: Self) -> Self {
        Self::new(self.name, move || (self.run)().and_then(|()| (next.run)()))
    }

    /// For one whose threads keep spinning, which would slow the next.
    pub fn resting(self, rest: Duration) -> Self {
        Self { rest, ..self }
    }
}

/// Notes each rival's median over all rounds. A turn begins with a run that is not timed.
pub fn race<'a>(
    bench: &mut Bench,
    len: usize,
    rivals: impl IntoIterator<Item = Rival<'a>>,
) -> Outcome {
    let mut rivals: Vec<(Rival<'a>, Vec<Duration>)> =
        rivals.into_iter().map(|rival| (rival, Vec::new())).collect();
    let mut order: Vec<usize> = (0..rivals.len()).collect();
    let end = Instant::now() + bench.patience * rivals.len() as u32;
    for _ in (0..ROUNDS.1).take_while(|&round| round < ROUNDS.0 || Instant::now() < end) {
        // What ran just before may matter too.
        fastrand::shuffle(&mut order);
        for &turn in &order {
            let (rival, times) = &mut rivals[turn];
            times.extend(times_of(2, TURN, &mut rival.run)?);
            std::thread::sleep(rival.rest);
        }
    }
    for (rival, times) in rivals {
        bench.note(&rival.name, len, middle(times));
    }
    Ok(())
}

/// The winner of a short trial. It then races anew, so that it gains nothing from having been lucky.
pub fn fastest<'a>(variants: impl IntoIterator<Item = Outcome<Rival<'a>>>) -> Outcome<Rival<'a>> {
    let mut best: Option<(f64, Rival<'a>)> = None;
    for variant in variants {
        let mut variant = variant?;
        let time = median_of(3, TURN / 2, &mut variant.run)?;
        if best.as_ref().is_none_or(|best| time < best.0) {
            best = Some((time, variant));
        }
    }
    Ok(best.ok_or("there was no variant to try")?.1)
}
