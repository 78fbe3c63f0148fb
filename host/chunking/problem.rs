//! The inputs that stay fixed while a plan is being chosen, and the shapes of chunk that follow
//! from them.
//!
//! The *space* is the job's domain with its axes reordered and merged, and a *layout* is one port's
//! strides over the space. A *window* is a port that a stencil reads with its neighbours.

use super::route::Transport;
use super::settings::{Machine, Settings};
use super::space::Space;
use super::tiling::{self, ShapeWish, Tiling};
use super::tuning;
use crate::job::{ChunkLimits, Dataflow, Job, Order, Port, Program, Role, StridedKernel};
use crate::{Error, Result};
use ndstream_kernels::builtin::movement::MAX_AXES;
use smallvec::{SmallVec, smallvec};

/// An axis must give each thread of a warp an element, to be chosen as the innermost.
const LEAST_INNERMOST: usize = 32;
/// A lane of this length gives each thread of a block a whole tile.
const LONG_LANE: usize = 1024;

/// Returns the most axes that a chunk may span. A job that folds needs two of the kernel's axes for
/// itself: one for the states of a lane, and one for the lane's parts.
pub(crate) fn most_axes(folds: bool) -> usize {
    MAX_AXES - if folds { 2 } else { 0 }
}

/// Returns the bytes of broadcast arrays that a job with this `budget` holds from start to end.
pub(crate) fn resident_bytes(budget: Option<usize>) -> usize {
    budget.map_or(usize::MAX, |budget: usize| budget / 4).min(tuning::RESIDENT_BYTES)
}

/// The strides in whose order a job's elements are visited. They are those of an output, or of the input that is
/// broadcast along the fewest axes.
fn leading_strides(job: &Job<'_>) -> SmallVec<[isize; 4]> {
    let steps = |port: &Port| port.strides.iter().filter(|&&stride| stride != 0).count();
    let rank = |port: &&Port| match job.folded.is_empty() {
        true => (usize::from(port.writes), port.role.follows_chunks(), steps(port)),
        false => (steps(port), port.role.follows_chunks(), usize::from(!port.writes)),
    };
    let leader: Option<&Port> = job.ports.iter().rev().max_by_key(rank);
    let mut strides: SmallVec<[isize; 4]> = leader
        .map_or_else(|| smallvec![0; job.domain.len()], |port: &Port| port.strides[..].into());
    // A fold of rows that are picked from a table has no array along those rows. There an index with a step of 1 marks
    // the axis along which the table is contiguous, and that becomes the innermost.
    if matches!(job.program, Program::Formula(_))
        && job.ports.iter().any(|port: &Port| matches!(port.role, Role::Table { .. }))
    {
        for index in job.ports.iter().filter(|port: &&Port| port.role == Role::Index) {
            for (stride, &step) in strides.iter_mut().zip(&index.strides) {
                *stride = if (*stride, step) == (0, 1) { 1 } else { *stride };
            }
        }
    } else if let Some(axis) = leader.and_then(|leader: &Port| innermost_for_pairs(job, leader)) {
        strides[axis] = 1;
    } else if let Some((inner, axis)) = crossed_axes(job, &strides) {
        strides[axis] = strides[inner].abs() + 1;
    }
    strides
}

/// For an elementwise job on the device, the innermost axis of the `leading` strides, and another along which an input has no
/// gaps. With that as the second axis, a kernel's square tiles use all of the lines that they fetch of the input.
fn crossed_axes(job: &Job<'_>, leading: &[isize]) -> Option<(usize, usize)> {
    let is_plain = |port: &Port| !port.is_on_host() && port.role == Role::Elements;
    let is_permutation: bool = job.domain.len() > 2
        && job.folded.is_empty()
        && matches!(job.program, Program::Formula(_))
        && job.ports.iter().all(is_plain);
    if !is_permutation {
        return None;
    }
    let axes = || (0..job.domain.len()).filter(|&axis| job.domain[axis] > 1);
    let inner: usize = axes().min_by_key(|&axis| leading[axis].unsigned_abs().wrapping_sub(1))?;
    let is_contiguous_in_crossed_input = |&axis: &usize| {
        job.ports.iter().any(|port: &Port| {
            port.strides[axis] == port.size as isize
                && port.strides[inner].unsigned_abs() >= LEAST_INNERMOST * port.size
        })
    };
    // Along a short axis, a warp uses all of the lines that it fetches anyway.
    let is_long = |&axis: &usize| job.domain[axis] >= LEAST_INNERMOST;
    let axis: usize = axes().filter(is_long).find(is_contiguous_in_crossed_input)?;
    is_long(&inner).then_some((inner, axis))
}

/// The best innermost axis for a fold over all pairs, in which even the `leader` is broadcast, so that no array sets the order.
///
/// Along that axis no input has gaps, or neighbouring threads would each fetch a line of their own. A long lane is best, since
/// many threads can share it even if the lanes are few.
fn innermost_for_pairs(job: &Job<'_>, leader: &Port) -> Option<usize> {
    let axes = || (0..job.domain.len()).filter(|&axis: &usize| job.domain[axis] >= LEAST_INNERMOST);
    let is_over_pairs: bool = matches!(job.program, Program::Formula(_))
        && !(job.folded.is_empty() || job.scans())
        && job.state_row().is_none()
        && axes().any(|axis: usize| leader.strides[axis] == 0)
        && !job.ports.iter().any(Port::is_on_host);
    if !is_over_pairs {
        return None;
    }
    let has_no_gaps = |&axis: &usize| {
        let mut inputs =
            job.ports.iter().filter(|port| port.role == Role::Elements && !port.writes);
        inputs.all(|port: &Port| [0, port.size as isize].contains(&port.strides[axis]))
    };
    let preference = |&axis: &usize| {
        (job.folded.contains(&axis) && job.domain[axis] >= LONG_LANE, leader.strides[axis] != 0)
    };
    axes().filter(has_no_gaps).max_by_key(preference)
}

pub(super) struct Problem<'a> {
    pub job: &'a Job<'a>,
    pub settings: &'a Settings,
    pub machine: &'a Machine<'a>,
    /// The transport to use where there is a choice.
    pub transport: Transport,
    /// The job's simplified domain. Layout `k` of the space belongs to port `k` of the job.
    pub space: Space,
    /// The axes of the space that are folded.
    pub folded: Vec<usize>,
    /// The bytes of the widest element.
    pub widest: usize,
    /// The size in bytes of an array of the widest element over the whole domain.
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

        let layouts: Vec<&[isize]> = job.ports.iter().map(|port| &port.strides[..]).collect();
        let (scans, is_strided) = (job.scans(), matches!(job.program, Program::Strided(_)));
        let fixed = |axis: usize| {
            is_strided || job.has_window_along(axis) || (scans && job.folded.contains(&axis))
        };
        let space = Space::new(
            &job.domain,
            &layouts,
            &leading_strides(job),
            job.order(),
            fixed,
            &job.folded,
        );
        let is_folded = |&axis: &usize| {
            job.folded.iter().any(|&domain_axis| space.axis_of(domain_axis) == Some(axis))
        };
        let folded = (0..space.lengths.len()).filter(is_folded).collect();

        let bytes = (space.lengths.iter().product::<usize>() / job.uses_of_element())
            .saturating_mul(widest);
        let transport =
            if bytes <= tuning::ZERO_COPY_BYTES { Transport::ZeroCopy } else { transport };
        Ok(Self { job, settings, machine, transport, space, folded, widest, bytes })
    }

    pub fn has_one_device(&self) -> bool {
        self.machine.devices.len() == 1
    }

    /// Cuts the space into chunks of up to `elements`.
    pub fn tiling(&self, elements: usize) -> Result<Tiling> {
        let (lengths, elements) = (&self.space.lengths, elements.min(self.most_in_launch()));
        let last = lengths.len() - 1;
        let whole = |axis: usize| (axis, lengths[axis]);
        let is_strided: bool = matches!(self.job.program, Program::Strided(_));
        let mut extents: Vec<usize> = match (&self.job.program, self.job.order()) {
            (Program::Strided(kernel), _) => self.extents_chosen_by(*kernel, elements),
            (_, Order::RowMajor) => tiling::extents_for(
                lengths,
                vec![1; lengths.len()],
                &[(0..=last).map(whole).collect()],
                elements,
                MAX_AXES,
            ),
            (_, Order::Any) => {
                let uncut: &[usize] = if self.job.accumulates() { &[] } else { &self.folded };
                let mut least = vec![1; lengths.len()];
                uncut.iter().for_each(|&axis| least[axis] = lengths[axis]);
                if self.job.program.dataflow().is_some_and(Dataflow::has_row_fold) {
                    let across = (0..=last).filter(|axis: &usize| !self.folded.contains(axis));
                    across.for_each(|axis: usize| least[axis] = lengths[axis]);
                }
                let wishes = self.wishes();
                self.lined_up(least, elements, |least| {
                    tiling::extents_for(lengths, least, &wishes, elements, self.most_axes())
                })
            }
        };
        // An axis with a halo counts as spanned even if the chunk has only one step along it.
        let spanned = |&axis: &usize| extents[axis] > 1 || is_strided || self.reach_along(axis) > 0;
        let mut axes: Vec<usize> = (0..=last).filter(spanned).collect();
        // If there are too many axes, a chunk gives up those that only make it larger, and keeps
        // those that a halo or a whole lane needs.
        while axes.len() > self.most_axes() {
            let is_spare = |&axis: &usize| {
                let is_in_lane: bool = !self.job.accumulates() && self.folded.contains(&axis);
                self.job.order() == Order::Any && !is_in_lane && self.reach_along(axis) == 0
            };
            let Some(spare) = axes.iter().rposition(is_spare) else {
                let cure: &str = "make the arrays row-major with `as_standard_layout`";
                let what: &str = "a stencil or a reduction over so many strided axes";
                return Err(Error::Unsupported { what, cure });
            };
            extents[axes.remove(spare)] = 1;
        }
        let is_even = self.settings.chunk_size.is_some() || is_strided || self.job.has_store();
        let units = if is_even { 1 } else { tuning::UNITS_IN_CHUNK };
        Ok(Tiling::new(&self.space, extents, axes, units, self.folded.clone()))
    }

    /// Returns whether launches must be kept short for a display's watchdog. A chunk size that the
    /// user has set holds in any case.
    fn has_watchdog(&self) -> bool {
        self.settings.chunk_size.is_none()
            && self.machine.devices.iter().any(|device| device.has_watchdog())
    }

    /// Returns the most elements of the domain that a chunk may have, so that a watchdog does not
    /// end its launch.
    fn most_in_launch(&self) -> usize {
        match &self.job.program {
            _ if !self.has_watchdog() => usize::MAX,
            Program::Formula(formula) => {
                let work: usize = formula.dataflow.most_work(&formula.constants).max(1);
                (tuning::WATCHED_OPERATIONS / work).max(tuning::WATCHED_LEAST_ELEMENTS)
            }
            Program::Kernel(_) | Program::Hook(_) => tuning::WATCHED_ELEMENTS,
            // A strided kernel is told of the watchdog, and chooses for itself.
            Program::Strided(_) => usize::MAX,
        }
    }

    pub fn most_axes(&self) -> usize {
        most_axes(!self.job.folded.is_empty())
    }

    /// Returns the extents of the chunks that a strided kernel asks for, along each axis of the
    /// space.
    fn extents_chosen_by(&self, kernel: &dyn StridedKernel, elements: usize) -> Vec<usize> {
        let limits: ChunkLimits = ChunkLimits {
            writes_store: self.job.writes_store(),
            is_gpu: self.machine.devices[0].is_gpu(),
            has_watchdog: self.has_watchdog(),
            memory: self.settings.limits()[0],
            elements,
        };
        let mut extents: Vec<usize> = self.space.lengths.clone();
        for (axis, len) in kernel.chunk_lengths(&self.job.domain, limits).into_iter().enumerate() {
            extents[self.space.mappings[axis].axis] = len;
        }
        extents
    }

    /// Returns how far any window reaches along an axis of the space.
    pub fn reach_along(&self, axis: usize) -> usize {
        let mappings = self.space.mappings.iter().rev().enumerate();
        let domain_axes =
            mappings.filter(|(_, mapping)| mapping.axis == axis).map(|(from_last, _)| from_last);
        let reaches =
            |from_last: usize| self.job.ports.iter().map(move |port| port.role.reach(from_last));
        domain_axes.flat_map(reaches).max().unwrap_or(0)
    }

    /// Returns the shapes of chunk that the ports would prefer.
    ///
    /// Each array wants long runs in its memory order. A broadcast array that is too large to stay
    /// on the device wants to be used many times in a chunk, and so does an accumulator. A window
    /// wants a box that is large beside its halo.
    fn wishes(&self) -> Vec<ShapeWish> {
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
        let reuse = |(layout, times): (usize, usize)| {
            self.space.broadcast_axes(layout).map(|axis| (axis, lengths[axis].min(times))).collect()
        };
        let (small, large): (Vec<usize>, Vec<usize>) =
            self.following_chunks().partition(|&layout| self.fits_resident(layout));
        let leading = if large.is_empty() { &small } else { &large };
        let accumulators =
            self.job.accumulators().map(|(layout, _)| (layout, tuning::LANE_IN_CHUNK));
        let reused =
            large.iter().map(|&layout| (layout, tuning::BROADCAST_REUSE)).chain(accumulators);
        let thick = |axis: usize| {
            let side = self.reach_along(axis).saturating_mul(tuning::SIDE_OVER_HALO);
            vec![(0, tuning::LEAST_ROW.min(lengths[0])), (axis, side.min(lengths[axis]))]
        };
        let any_order = leading.is_empty().then(|| lengths.iter().copied().enumerate().collect());
        let wishes = leading.iter().copied().map(runs).chain(reused.map(reuse));
        let windowed = (0..lengths.len()).filter(|&axis| self.reach_along(axis) > 0);
        wishes.chain(windowed.map(thick)).chain(any_order).collect()
    }

    /// Returns the ports of which each chunk holds a part.
    fn following_chunks(&self) -> impl Iterator<Item = usize> {
        (0..self.job.ports.len()).filter(|&layout| self.job.ports[layout].role.follows_chunks())
    }

    /// Returns the size in bytes of a port's array without the repeats of broadcasting.
    pub fn distinct_bytes(&self, layout: usize) -> usize {
        self.space.memory_order(layout).iter().fold(self.job.ports[layout].size, |bytes, &axis| {
            bytes.saturating_mul(self.space.lengths[axis])
        })
    }

    /// Whether a port is broadcast, and small enough to stay on the device for the whole job.
    pub fn fits_resident(&self, layout: usize) -> bool {
        let is_broadcast = |layout: usize| self.space.broadcast_axes(layout).next().is_some();
        let room: usize = resident_bytes(self.settings.budget);
        is_broadcast(layout)
            && !self.job.ports[layout].writes
            && !self.job.ports[layout].role.has_margins()
            && self.distinct_bytes(layout)
                <= room / self.following_chunks().filter(|&other| is_broadcast(other)).count()
    }
}
