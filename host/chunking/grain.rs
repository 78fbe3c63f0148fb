//! Aligns a job's chunks with the chunks of a store, so that each stored chunk is decoded or
//! encoded only once, and gives a file without chunks long runs to write.
//!
//! The *grain* is the box that one of the store's chunks covers in the job's space.

use super::problem::Problem;
use super::tuning;
use crate::job::Port;

impl Problem<'_> {
    /// Returns a port's grain, as a length along each axis of the space, if its store has chunks.
    fn grain_of(&self, port: usize) -> Option<Vec<usize>> {
        let store = self.job.ports[port].store()?;
        let along = |(stride, &len): (&isize, &usize)| match stride {
            0 => Some(1),
            _ => store.steps_in_chunk(stride.unsigned_abs()).map(|steps| steps.clamp(1, len)),
        };
        let grain: Vec<usize> = self.space.strides[port]
            .iter()
            .zip(&self.space.lengths)
            .map(along)
            .collect::<Option<_>>()?;
        grain.iter().any(|&steps| steps > 1).then_some(grain)
    }

    /// Returns the grain of each port that has one. Outputs come first, because no cache can save
    /// them from being encoded twice. Broadcast inputs come last, because they are the smallest.
    fn grains(&self) -> impl Iterator<Item = Vec<usize>> {
        let mut ports: Vec<usize> = Vec::new();
        ports.extend((0..self.job.ports.len()).filter(|&k| self.job.ports[k].store().is_some()));
        let is_broadcast = |port: usize| self.space.broadcast_axes(port).next().is_some();
        ports.sort_by_key(|&port: &usize| (!self.job.ports[port].writes, is_broadcast(port)));
        ports.into_iter().filter_map(|port| self.grain_of(port))
    }

    /// Returns the size in bytes of a chunk that holds any port's grain.
    pub fn stored_chunk_bytes(&self) -> usize {
        self.grains().map(|grain| grain.iter().product()).max().unwrap_or(0) * self.widest
    }

    /// Returns the size in bytes of a chunk that holds several steps of each lane in whole grains, if the job
    /// accumulates. A chunk's states must be merged, which would cost more than a chunk of one frame does.
    pub fn folding_chunk_bytes(&self) -> usize {
        let bytes = |grain: Vec<usize>| {
            let steps: usize = self.folded.iter().map(|&axis: &usize| grain[axis]).product();
            grain.iter().product::<usize>()
                * self.widest
                * tuning::LANE_IN_STORED_CHUNK.div_ceil(steps)
        };
        self.grains()
            .filter(|_| self.job.accumulates())
            .map(bytes)
            .max()
            .unwrap_or(0)
            .min(tuning::MOST_FOLDING_CHUNK)
    }

    /// Returns the extents that `grow` makes of `least`. They are whole grains if such a chunk fits
    /// in `elements`, and does not leave other arrays with runs that are too short.
    pub fn lined_up(
        &self,
        least: Vec<usize>,
        elements: usize,
        grow: impl Fn(Vec<usize>) -> Vec<usize>,
    ) -> Vec<usize> {
        let in_long_runs: Vec<usize> =
            self.with_thin_halos(self.with_long_writes(least.clone(), elements), elements);
        let Some(grain) = self.grains().next() else { return grow(in_long_runs) };
        let in_whole_grains = |mut extents: Vec<usize>| {
            for ((extent, steps), len) in extents.iter_mut().zip(&grain).zip(&self.space.lengths) {
                if (*steps..*len).contains(extent) {
                    *extent -= *extent % steps;
                }
            }
            extents
        };
        let start: Vec<usize> = least.iter().zip(&grain).map(|(a, b)| *a.max(b)).collect();
        let free = in_whole_grains(grow(in_long_runs));
        let spanned = start.iter().filter(|&&extent| extent > 1).count();
        if start.iter().product::<usize>() > elements || spanned > self.most_axes() {
            return free;
        }
        let lined = in_whole_grains(grow(start));
        let is_output = |port: usize| self.job.ports[port].writes;
        if (0..self.job.ports.len()).any(|port| is_output(port) && self.grain_of(port).is_some()) {
            return lined;
        }
        // Chunks that cut across an input's grain share what has been decoded, through the input's cache.
        let covered =
            free.iter().zip(&grain).map(|(extent, &steps)| extent.next_multiple_of(steps));
        let fits_cache = covered.fold(self.widest, usize::saturating_mul) <= tuning::MOST_DECODED;
        let suffers = |port: usize| {
            let least: usize = match &self.job.ports[port] {
                array if is_flat_file(array) => tuning::LEAST_RUN_IN_FILE,
                array if array.store().is_none() && array.is_on_host() && fits_cache => {
                    tuning::LEAST_RUN_IN_MEMORY
                }
                _ => 0,
            };
            self.run_bytes(port, &lined) < least.min(self.run_bytes(port, &free))
        };
        if (0..self.job.ports.len()).any(suffers) { free } else { lined }
    }

    /// Grows `extents` until each file that the job writes has long runs, as far as `elements` allow.
    fn with_long_writes(&self, mut extents: Vec<usize>, elements: usize) -> Vec<usize> {
        let is_written =
            |port: &usize| self.job.ports[*port].writes && is_flat_file(&self.job.ports[*port]);
        for port in (0..self.job.ports.len()).filter(is_written) {
            for axis in self.space.memory_order(port) {
                let lacking: usize =
                    tuning::LEAST_RUN_IN_FILE.div_ceil(self.run_bytes(port, &extents));
                let room: usize = elements / extents.iter().product::<usize>();
                let spanned: usize = extents.iter().filter(|&&extent| extent > 1).count();
                if spanned < self.most_axes() {
                    extents[axis] =
                        self.space.lengths[axis].min(extents[axis] * lacking.min(room).max(1));
                }
                if extents[axis] < self.space.lengths[axis] {
                    break;
                }
            }
        }
        extents
    }

    /// Grows `extents` until the halo of a stencil over a file is a small part of what is read, as far as `elements` allow.
    fn with_thin_halos(&self, mut extents: Vec<usize>, elements: usize) -> Vec<usize> {
        if !self.job.ports.iter().any(|port: &Port| is_flat_file(port) && !port.writes) {
            return extents;
        }
        for axis in 0..extents.len() {
            let wanted: usize =
                self.reach_along(axis).saturating_mul(tuning::SIDE_OVER_REACH_IN_FILE);
            let room: usize = elements / (extents.iter().product::<usize>() / extents[axis]);
            extents[axis] = wanted.min(room).min(self.space.lengths[axis]).max(extents[axis]);
        }
        extents
    }

    /// Returns how many consecutive bytes of a port's array a box of `extents` covers.
    fn run_bytes(&self, port: usize, extents: &[usize]) -> usize {
        let mut bytes = self.job.ports[port].size;
        for axis in self.space.memory_order(port) {
            bytes = bytes.saturating_mul(extents[axis]);
            if extents[axis] < self.space.lengths[axis] {
                break;
            }
        }
        bytes
    }
}

/// Whether a port's array is in a file that has no chunks.
fn is_flat_file(port: &Port) -> bool {
    port.store().is_some_and(|store| store.steps_in_chunk(1).is_none())
}
