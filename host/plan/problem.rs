//! What is fixed while a plan is being chosen, and the shapes of chunk that follow from it.

use super::route::Transport;
use super::settings::{Machine, Settings};
use super::space::Space;
use super::tiling::{self, Tiling, Wish};
use super::tuning;
use crate::job::{Job, Order, Port};
use crate::{Error, Result};
use ndstream_kernels::builtin::movement::MAX_AXES;

pub(super) struct Problem<'a> {
    pub job: &'a Job<'a>,
    pub settings: &'a Settings,
    pub machine: &'a Machine<'a>,
    /// The transport to use where there is a choice.
    pub transport: Transport,
    /// Its layouts are those of the job's ports, in the same order.
    pub space: Space,
    /// The bytes of the widest element.
    pub widest: usize,
    /// The bytes that an array of such elements has, over the whole domain.
    pub bytes: usize,
}

impl<'a> Problem<'a> {
    pub fn new(
        job: &'a Job<'a>,
        settings: &'a Settings,
        machine: &'a Machine<'a>,
        transport: Transport,
    ) -> Result<Self> {
        let widest = job.widest();
        if let Some(bytes) = settings.chunk_size.filter(|&bytes| bytes < widest) {
            let problem = format!("{bytes} bytes cannot hold an element of {widest}");
            return Err(Error::invalid("chunk size", problem));
        }

        // The elements are visited in the memory order of an output, or of the fullest input.
        let steps = |port: &Port| port.strides.iter().filter(|&&stride| stride != 0).count();
        let ports = job.streamed().iter().enumerate().rev();
        let rank = |port: &Port| (port.writes, port.role.follows_chunks(), steps(port));
        let lead = ports.max_by_key(|(_, port)| rank(port)).map_or(0, |(k, _)| k);
        let layouts: Vec<&[isize]> = job.ports.iter().map(|port| &port.strides[..]).collect();
        let has_window = |axis: usize| job.has_window_along(axis);
        let space = Space::new(&job.domain, &layouts, lead, job.order(), has_window);

        let bytes = space.lengths.iter().product::<usize>().saturating_mul(widest);
        let transport =
            if bytes <= tuning::ZERO_COPY_BYTES { Transport::ZeroCopy } else { transport };
        Ok(Self { job, settings, machine, transport, space, widest, bytes })
    }

    pub fn has_one_device(&self) -> bool {
        self.machine.devices.len() == 1
    }

    /// The number of the accumulator's layout in the space, if the job has one.
    pub fn accumulator_layout(&self) -> Option<usize> {
        self.job.accumulator().map(|_| self.job.streamed().len())
    }

    /// Cuts the space into chunks of up to `elements`.
    pub fn tiling(&self, elements: usize) -> Result<Tiling> {
        let lengths = &self.space.lengths;
        let last = lengths.len() - 1;
        let whole = |axis: usize| (axis, lengths[axis]);
        let extents = match self.job.order() {
            Order::Rows => {
                let rows =
                    (elements / lengths[..last].iter().product::<usize>()).clamp(1, lengths[last]);
                lengths[..last].iter().copied().chain([rows]).collect()
            }
            Order::RowMajor => {
                tiling::extents_for(lengths, &[(0..=last).map(whole).collect()], elements)
            }
            Order::Any => tiling::extents_for(lengths, &self.wishes(), elements),
        };
        // A halo makes a box of one row longer.
        let spanned = |&axis: &usize| {
            let is_row_axis = self.job.order() == Order::Rows && axis == last;
            extents[axis] > 1 || is_row_axis || self.reach_along(axis) > 0
        };
        let axes: Vec<usize> = (0..=last).filter(spanned).collect();
        if axes.len() > MAX_AXES {
            let cure = "make the arrays row-major with `as_standard_layout`";
            return Err(Error::Unsupported {
                what: "a stencil over more than 16 strided axes",
                cure,
            });
        }
        let units = if self.settings.chunk_size.is_some() { 1 } else { tuning::UNITS_IN_CHUNK };
        Ok(Tiling::new(&self.space, extents, axes, units))
    }

    /// How far any window reaches along an axis of the space.
    fn reach_along(&self, axis: usize) -> usize {
        let sources = self.space.sources.iter().rev().enumerate();
        let own = sources.filter(|(_, source)| source.axis == axis).map(|(from_last, _)| from_last);
        let reaches =
            |from_last: usize| self.job.ports.iter().map(move |port| port.role.reach(from_last));
        own.flat_map(reaches).max().unwrap_or(0)
    }

    /// Each array wants long runs in its own order. What is broadcast, yet too large to stay on
    /// the device, wants to be used many times in a chunk, and so do an accumulator's totals. A
    /// window wants a box that is large beside its halo.
    fn wishes(&self) -> Vec<Wish> {
        let lengths = &self.space.lengths;
        if lengths.len() == 1 {
            return Vec::new();
        }
        let runs = |layout: usize| {
            let axes = self
                .space
                .memory_order(layout)
                .into_iter()
                .chain(self.space.broadcast_axes(layout));
            axes.map(|axis| (axis, lengths[axis])).collect()
        };
        let reuse = |layout: usize| {
            self.space
                .broadcast_axes(layout)
                .map(|axis| (axis, lengths[axis].min(tuning::BROADCAST_REUSE)))
                .collect()
        };
        let (small, large): (Vec<usize>, Vec<usize>) =
            self.following_chunks().partition(|&layout| self.fits_resident(layout));
        let leading = if large.is_empty() { &small } else { &large };
        let reused = large.iter().copied().chain(self.accumulator_layout());
        let thick = |axis: usize| {
            let side = self.reach_along(axis).saturating_mul(tuning::SIDE_OVER_HALO);
            vec![(0, tuning::LEAST_ROW.min(lengths[0])), (axis, side.min(lengths[axis]))]
        };
        let any_order = leading.is_empty().then(|| lengths.iter().copied().enumerate().collect());
        let wishes = leading.iter().copied().map(runs).chain(reused.map(reuse));
        let windowed = (0..lengths.len()).filter(|&axis| self.reach_along(axis) > 0);
        wishes.chain(windowed.map(thick)).chain(any_order).collect()
    }

    /// The layouts of the ports of which each chunk holds a part.
    fn following_chunks(&self) -> impl Iterator<Item = usize> {
        (0..self.job.streamed().len())
            .filter(|&layout| self.job.ports[layout].role.follows_chunks())
    }

    /// A port's bytes without its repeats.
    pub fn distinct_bytes(&self, layout: usize) -> usize {
        self.space
            .memory_order(layout)
            .iter()
            .fold(self.job.streamed()[layout].size, |bytes, &axis| {
                bytes.saturating_mul(self.space.lengths[axis])
            })
    }

    /// Whether a port is broadcast, and small enough to stay on the device for the whole job.
    pub fn fits_resident(&self, layout: usize) -> bool {
        let is_broadcast = |layout: usize| self.space.broadcast_axes(layout).next().is_some();
        let room = self
            .settings
            .budget
            .map_or(tuning::RESIDENT_BYTES, |budget| tuning::RESIDENT_BYTES.min(budget / 4));
        is_broadcast(layout)
            && self.distinct_bytes(layout)
                <= room / self.following_chunks().filter(|&other| is_broadcast(other)).count()
    }
}
