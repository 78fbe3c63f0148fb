//! Planning, which touches no device: shapes, strides and a budget go in; chunks and routes come out.

mod pace;
mod packing;
mod route;
mod schedule;
mod share;
mod space;
mod tiling;
pub(crate) mod tuning;

pub(crate) use pace::{Pace, Progress};
pub(crate) use packing::{Packing, Strides};
pub(crate) use route::{Path, Route};
pub(crate) use share::{ALIGNMENT, Share};
pub(crate) use space::Order;
pub(crate) use tiling::{Chunk, Lens, Tiling};

use super::builder::Settings;
use super::operand::Operand;
use crate::backend::DeviceInfo;
use crate::{Error, Result};
use ndstream_kernels::builtin::movement::MAX_AXES;
use space::Space;
use tiling::Wish;
use tuning::Regime;

/// The rearranging kernel counts a chunk's elements in 32 bits, halo included.
const MAX_REARRANGED: usize = u32::MAX as usize;

/// More bytes than any memory has, yet few enough that a slot's sizes add up without overflow.
const MAX_CHUNK: usize = usize::MAX >> 8;

/// What a computation asks of the plan.
pub(crate) struct Demands<'a> {
    pub order: Order,
    /// Whether the arrays must be in the pipeline's own device memory.
    pub in_slots: bool,
    /// Bytes that it wants on the device for the whole job.
    pub constants: &'a [u8],
    pub reduction: Option<Reducing>,
}

impl Demands<'_> {
    pub const fn of(order: Order) -> Self {
        Self { order, in_slots: false, constants: &[], reduction: None }
    }
}

/// A reduction's totals, which stay on the host.
pub(crate) struct Reducing {
    /// Their strides over the job's shape, in elements.
    pub strides: Vec<isize>,
    /// Device bytes that a chunk needs for its work, and bytes that it sends back.
    pub workspace: fn(&Tiling, &[isize], usize) -> (usize, usize),
}

pub(crate) struct Plan {
    pub tiling: Tiling,
    /// One for each device.
    pub shares: Vec<Share>,
    /// The offset and strides of a reduction's totals.
    pub totals: Option<(isize, Vec<isize>)>,
    /// Bytes in the widest element.
    pub widest: usize,
}

/// What is fixed while the chunk size is being chosen.
struct Problem<'a> {
    space: Space,
    operands: &'a [Operand],
    demands: &'a Demands<'a>,
    settings: &'a Settings,
    widest: usize,
    /// The bytes of the widest array, had it the job's shape.
    bytes: usize,
    wants_zero_copy: bool,
}

impl Plan {
    /// `layouts` holds each operand's strides over `shape`, which is not empty. Small jobs are
    /// zero-copy where they can be, whatever is wanted.
    pub fn new(
        shape: &[usize],
        operands: &[Operand],
        mut layouts: Vec<Vec<isize>>,
        demands: &Demands<'_>,
        settings: &Settings,
        devices: &[&DeviceInfo],
        wants_zero_copy: bool,
    ) -> Result<Self> {
        let steps = |layout: usize| layouts[layout].iter().filter(|&&stride| stride != 0).count();
        let lead =
            (0..operands.len()).rev().max_by_key(|&k| (operands[k].writes, steps(k))).unwrap_or(0);
        layouts.extend(demands.reduction.as_ref().map(|reduction| reduction.strides.clone()));
        let widest = operands.iter().map(|operand| operand.size).max().unwrap_or(1);
        if let Some(bytes) = settings.chunk_size.filter(|&bytes| bytes < widest) {
            return Err(Error::invalid(
                "chunk size",
                format!("{bytes} bytes cannot hold an element of {widest}"),
            ));
        }
        let space = Space::new(shape, &layouts, lead, demands.order);
        let bytes = space.lens.iter().product::<usize>().saturating_mul(widest);
        let problem =
            Problem { space, operands, demands, settings, widest, bytes, wants_zero_copy };
        let plan = problem.solve(devices)?;
        problem.check_rearranged(&plan).map(|()| plan)
    }

    pub fn chunk_size(&self) -> usize {
        self.tiling.largest().len().saturating_mul(self.widest)
    }
}

impl Problem<'_> {
    fn solve(&self, devices: &[&DeviceInfo]) -> Result<Plan> {
        // The routes set the chunk size, and depend a little on it. A first draft finds them.
        let mut plan = self.draft(devices, self.settings.chunk_size.unwrap_or(1 << 20))?;
        let regimes: Vec<Regime> = plan.shares.iter().map(|share| share.regime).collect();
        let schedules = tuning::schedules(&regimes, self);
        let mut chunk_size = self
            .settings
            .chunk_size
            .or(schedules.iter().map(|schedule| schedule.chunk_size).max())
            .unwrap_or(0);
        let mut most_streams = usize::MAX;
        loop {
            if self.settings.chunk_size.is_none() && chunk_size.min(self.bytes) != plan.chunk_size()
            {
                plan = self.draft(devices, chunk_size)?;
            }
            plan.shares.iter_mut().zip(&schedules).for_each(|(share, schedule)| {
                share.schedule(
                    schedule,
                    self.settings,
                    most_streams,
                    &plan.tiling,
                    devices.len() == 1,
                )
            });
            let Some((needed, allowed)) =
                plan.shares.iter().find_map(|share| share.excess(self.settings))
            else {
                return Ok(plan);
            };

            let streams = plan.shares.iter().map(|share| share.streams).max().unwrap_or(1);
            let may_drop_streams =
                self.settings.streams.is_none() && streams > self.settings.threads.unwrap_or(1);
            let size = chunk_size.min(plan.chunk_size());
            let may_shrink = self.settings.chunk_size.is_none() && size > self.widest;
            if may_shrink && (size > tuning::SMALL_CHUNK || !may_drop_streams) {
                let share = (allowed as f64 / needed as f64).clamp(0.5, 0.875);
                let smaller = (size as f64 * share) as usize;
                // A round size keeps every chunk aligned.
                chunk_size = if smaller >= 2 * tuning::SMALL_CHUNK {
                    smaller / tuning::SMALL_CHUNK * tuning::SMALL_CHUNK
                } else {
                    size / 2
                };
            } else if may_drop_streams {
                most_streams = streams / 2;
            } else if let Some(budget) = self.settings.budget {
                let problem = format!(
                    "{streams} streams with chunks of {} bytes need {needed} bytes, and it is {budget}; raise it, or lower those",
                    plan.chunk_size()
                );
                return Err(Error::invalid("budget", problem));
            } else {
                return Ok(plan);
            }
        }
    }

    /// Only for the final plan: a draft may be far larger, until the budget has shrunk it.
    fn check_rearranged(&self, plan: &Plan) -> Result<()> {
        let rearranged =
            plan.shares.iter().flat_map(|share| &share.paths).filter(|path| path.dense.is_some());
        if rearranged
            .map(|path| share::with_halo(path, &self.space, &plan.tiling).iter().product::<usize>())
            .any(|len| len > MAX_REARRANGED)
        {
            return Err(Error::invalid(
                "chunk size",
                "a strided chunk must have under 2^32 elements; use a smaller one",
            ));
        }
        Ok(())
    }

    fn draft(&self, devices: &[&DeviceInfo], chunk_size: usize) -> Result<Plan> {
        let tiling = self.tiling((chunk_size.min(MAX_CHUNK) / self.widest).max(1))?;
        let totals = self.demands.reduction.as_ref().map(|_| self.operands.len());
        let totals =
            totals.map(|layout| (self.space.offsets[layout], self.space.strides[layout].clone()));
        let shares: Vec<Share> = devices
            .iter()
            .map(|device| Share::new(self, &tiling, device, devices.len() == 1))
            .collect();
        Ok(Plan { tiling, shares, totals, widest: self.widest })
    }

    fn tiling(&self, elements: usize) -> Result<Tiling> {
        let lens = &self.space.lens;
        let (last, whole) = (lens.len() - 1, |axis: usize| (axis, lens[axis]));
        let extents = match self.demands.order {
            Order::Rows => {
                let rows = (elements / lens[..last].iter().product::<usize>()).clamp(1, lens[last]);
                lens[..last].iter().copied().chain([rows]).collect()
            }
            Order::RowMajor => {
                tiling::extents_for(lens, &[(0..=last).map(whole).collect()], elements)
            }
            Order::Any => tiling::extents_for(lens, &self.wishes(), elements),
        };
        // A halo makes a box of one row longer.
        let spanned = |&axis: &usize| {
            extents[axis] > 1 || (self.demands.order == Order::Rows && axis == last)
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

    /// Each array wants long runs in its own order. What is broadcast, yet too large to stay on
    /// the device, wants to be used many times in a chunk, and so do a reduction's totals.
    fn wishes(&self) -> Vec<Wish> {
        let lens = &self.space.lens;
        if lens.len() == 1 {
            return Vec::new();
        }
        let runs = |layout: usize| {
            let axes = self
                .space
                .memory_order(layout)
                .into_iter()
                .chain(self.space.broadcast_axes(layout));
            axes.map(|axis| (axis, lens[axis])).collect()
        };
        let reuse = |layout: usize| {
            self.space
                .broadcast_axes(layout)
                .map(|axis| (axis, lens[axis].min(tuning::BROADCAST_REUSE)))
                .collect()
        };
        let (small, large): (Vec<usize>, Vec<usize>) =
            (0..self.operands.len()).partition(|&layout| self.fits_resident(layout));
        let leading = if large.is_empty() { &small } else { &large };
        let reused = large.iter().copied().chain(self.operands.len()..self.space.strides.len());
        leading.iter().copied().map(runs).chain(reused.map(reuse)).collect()
    }

    /// An operand's bytes without its repeats.
    fn distinct_bytes(&self, layout: usize) -> usize {
        self.space.memory_order(layout).iter().fold(self.operands[layout].size, |bytes, &axis| {
            bytes.saturating_mul(self.space.lens[axis])
        })
    }

    fn fits_resident(&self, layout: usize) -> bool {
        let is_broadcast = |layout: usize| self.space.broadcast_axes(layout).next().is_some();
        let room = self
            .settings
            .budget
            .map_or(tuning::RESIDENT_BYTES, |budget| tuning::RESIDENT_BYTES.min(budget / 4));
        is_broadcast(layout)
            && self.distinct_bytes(layout)
                <= room / (0..self.operands.len()).filter(|&other| is_broadcast(other)).count()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::pipeline::operand::Describe;
    use crate::{CpuOptions, Device, DeviceArray};

    #[test]
    fn a_long_row_broadcasts_over_a_device_array_of_more_than_2_to_the_32_elements() {
        let device = Device::cpu_with(CpuOptions::new().simulate_link(1e12, 2)).unwrap();
        let (shape, mut stand_in) = ([5000, 1 << 20], DeviceArray::zeros(&device, 1).unwrap());
        let mut operand = |shape: &[usize], writes: bool| {
            let array: &mut DeviceArray<f32> = &mut stand_in;
            let strides = crate::pipeline::operand::row_major_strides(shape, size_of::<f32>());
            Operand { shape: shape.to_vec(), strides, writes, ..array.describe().unwrap() }
        };
        let operands = [operand(&shape, true), operand(&shape[1..], false)];
        let layouts = operands.iter().map(|operand| operand.strides_over(&shape).unwrap());
        let (demands, settings) = (Demands::of(Order::Any), Settings::default());

        let plan = Plan::new(
            &shape,
            &operands,
            layouts.collect(),
            &demands,
            &settings,
            &[device.info()],
            false,
        );
        assert!(plan.unwrap().shares[0].memory().0 <= tuning::DEVICE_BUDGET);
    }
}
