//! Fits the usual schedule to a job and to the user's settings: a share's streams, threads and pace.

use super::pace::{Pace, Taper};
use super::share::Share;
use super::tiling::Tiling;
use super::tuning::{self, Regime, Schedule};
use crate::pipeline::builder::Settings;

impl Share {
    pub(super) fn schedule(
        &mut self,
        usual: &Schedule,
        settings: &Settings,
        most_streams: usize,
        tiling: &Tiling,
        alone: bool,
    ) {
        let unit_bytes =
            (tiling.largest().len() / tiling.units_in_chunk()).saturating_mul(self.widest);
        let units = |bytes: usize| (bytes / unit_bytes).clamp(1, tiling.units_in_chunk());
        let (least, most) = (units(usual.smallest.min(usual.chunk_size)), units(usual.chunk_size));
        let chunks = tiling.units().div_ceil(most);

        let chosen = (usual.feeders * usual.streams_in_feeder)
            .min(most_streams)
            .max(settings.threads.map_or(1, |_| usual.feeders));
        self.streams = settings.streams.unwrap_or(chosen).min(chunks);
        // With the user's own streams, each thread keeps to its own, which is easier to follow.
        self.feeders = self.streams.min(if settings.streams.is_some() {
            usual.threads
        } else {
            usual.feeders
        });
        self.helpers = match self.regime {
            Regime::Staged { copies, .. }
                if settings.streams.is_none() && usual.threads > usual.feeders =>
            {
                let copied = (most * unit_bytes).saturating_mul(copies);
                usual.threads.min(threads_worth(copied, self.streams)).saturating_sub(self.feeders)
            }
            _ => 0,
        };
        let taper = match self.regime {
            Regime::Staged { .. } | Regime::Direct { .. } => Taper::BothEnds,
            Regime::OnGpu { .. } | Regime::OnCpu { .. } => Taper::End { slots: self.streams },
        };
        self.pace = Pace { least, most, taper, alone };
    }

    /// The size of the parts in which threads copy `bytes` into or out of a slot.
    pub fn part_bytes(&self, bytes: usize) -> usize {
        if self.helpers == 0 {
            return usize::MAX;
        }
        (bytes / (self.helpers + 1))
            .clamp(tuning::LEAST_PART, tuning::MOST_PART)
            .next_power_of_two()
    }
}

/// How many threads repay their waking, if each of `streams` chunks takes `copied` bytes of copying.
fn threads_worth(copied: usize, streams: usize) -> usize {
    let has_parts = copied >= 2 * tuning::LEAST_PART;
    if has_parts { copied.saturating_mul(streams) / (2 * tuning::MOST_PART) } else { 0 }
}
