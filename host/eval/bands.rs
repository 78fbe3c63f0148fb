//! Keeps a kernel from reading a large broadcast file again and again.
//!
//! A job holds a small broadcast array from start to end, but reads a large one again for each chunk that needs it. So a run
//! such as `cube - plane` is cut into *bands*. Each band has a part of the plane that its job can hold, and all frames of the cube.

use super::array_files::ArrayFiles;
use crate::chunking::{LEAST_RUN_IN_FILE, resident_bytes};
use crate::fuse::{ArrayId, KernelKind, KernelPort, PlannedArray, PlannedKernel};
use crate::graph::{Bounds, placed};
use crate::job::Operand;
use crate::schedule::{Limits, Schedule, Step};
use std::ops::Range;

/// A run that uses each element of an array at most so often cannot read it too often.
const FEW_USES: usize = 2;
/// A schedule gets no bands that would bring it past so many steps, since each step takes memory.
const MOST_STEPS: usize = 1 << 20;

/// A file as a kernel's port sees it in one run.
struct FileView<'a> {
    port: &'a KernelPort,
    file: &'a Operand,
    view: Operand,
}

/// Cuts each run of `schedule` into bands, if it would otherwise read a broadcast file many times.
pub(super) fn cut_into_bands(schedule: &mut Schedule, targets: &[Operand], limits: Limits) {
    if !schedule.arrays.iter().any(PlannedArray::is_in_store) {
        return;
    }
    let files: ArrayFiles = ArrayFiles::new(schedule, targets);
    let held: usize = schedule.peak.saturating_add(limits.persisted);
    let for_jobs = |budget: usize| budget.saturating_sub(held).max(limits.slot);
    let room: usize = resident_bytes(limits.budget.map(for_jobs));
    let mut is_loaded: Vec<bool> = vec![false; schedule.arrays.len()];
    let mut steps: Vec<Step> = Vec::with_capacity(schedule.steps.len());
    for step in std::mem::take(&mut schedule.steps) {
        match &step {
            Step::Load(array, _) => is_loaded[*array] = true,
            Step::Free(array) => is_loaded[*array] = false,
            Step::Run(number, bounds) => {
                let file_of = |array: ArrayId| files.of(array).filter(|_| !is_loaded[array]);
                let most: usize = MOST_STEPS.saturating_sub(steps.len());
                let band: Option<Vec<usize>> =
                    band_for(&schedule.kernels[*number], bounds, file_of, room);
                if let Some(bands) =
                    band.map(|band| boxes_of(bounds, &band)).filter(|bands| bands.len() <= most)
                {
                    steps.extend(bands.map(|band: Bounds| Step::Run(*number, band)));
                    schedule.is_first_choice = false;
                    continue;
                }
            }
            _ => {}
        }
        steps.push(step);
    }
    schedule.steps = steps;
}

/// Returns the sides of a band for a run of `kernel`, whose job can hold `room` bytes of broadcast arrays. There is none if
/// the run needs no bands, or if they would cost another file more than they save.
fn band_for<'a>(
    kernel: &'a PlannedKernel,
    bounds: &Bounds,
    file_of: impl Fn(ArrayId) -> Option<&'a Operand>,
    room: usize,
) -> Option<Vec<usize>> {
    if matches!(kernel.kind, KernelKind::Call { .. })
        || kernel.checkpoints.is_some()
        || kernel.has_concatenations()
        || kernel.has_stencil()
    {
        return None;
    }
    let lens: Vec<usize> = bounds.iter().map(Range::len).collect();
    let uses = |port: &KernelPort| {
        let repeated = (0..lens.len()).filter(|&axis: &usize| !port.map.moves(axis));
        repeated.map(|axis: usize| lens[axis]).fold(1, usize::saturating_mul)
    };
    let ports = || kernel.ports().filter(|port: &&KernelPort| port.role.follows_chunks());
    let room: usize = room / ports().filter(|port: &&KernelPort| uses(port) > 1).count().max(1);
    let view_of = |port: &'a KernelPort| {
        let file: &Operand = file_of(port.array).filter(|_| port.map.shape.len() == lens.len())?;
        Some(FileView { port, file, view: placed(file, &port.map, bounds) })
    };
    let files: Vec<FileView<'_>> = ports().filter_map(view_of).collect();
    let bytes = |file: &FileView<'_>, sides: &[usize]| file.view.run_and_box_bytes(sides).1;
    let repeated = files.iter().filter(|file: &&FileView<'_>| uses(file.port) > FEW_USES);
    let plane: &FileView<'_> =
        repeated.max_by_key(|file| bytes(file, &lens)).filter(|file| bytes(file, &lens) > room)?;

    // Bands follow the files that are not broadcast, since those are the largest. The plane's cache copes with any order.
    let mut others: Vec<&FileView<'_>> = files.iter().filter(|file| uses(file.port) == 1).collect();
    others.reverse();
    let leader: &Operand = &others.first().unwrap_or(&plane).view;
    let in_plane = |sides: Vec<usize>, elsewhere: &[usize]| {
        let side = |k: usize| if plane.port.map.moves(k) { sides[k] } else { elsewhere[k] };
        (0..lens.len()).map(side).collect::<Vec<usize>>()
    };
    let ones: Vec<usize> = vec![1; lens.len()];
    let band_with_chunks_of = |files: &[&FileView<'_>]| {
        let chunks: Vec<Vec<usize>> = files.iter().filter_map(|f| f.view.stored_chunk()).collect();
        let least_side = |axis: usize| match kernel.can_cut(axis) {
            true => chunks.iter().map(|chunk: &Vec<usize>| chunk[axis]).max().unwrap_or(1),
            false => lens[axis],
        };
        let least: Vec<usize> = in_plane((0..lens.len()).map(least_side).collect(), &ones);
        let shape: Vec<usize> = in_plane(lens.clone(), &ones);
        let one_frame: Operand = Operand { shape, size: plane.view.size, ..leader.clone() };
        let band: Vec<usize> = in_plane(one_frame.grown(least, room), &lens);
        (bytes(plane, &band) <= room && others.iter().all(|file| file.suits(bounds, &band)))
            .then_some(band)
    };
    band_with_chunks_of(&[&others[..], &[plane]].concat()).or_else(|| band_with_chunks_of(&others))
}

impl FileView<'_> {
    /// Whether bands with these `sides` leave the file long runs, or do not cut through its chunks.
    fn suits(&self, bounds: &Bounds, sides: &[usize]) -> bool {
        let Some(chunk) = self.file.stored_chunk() else {
            let (run, _): (usize, usize) = self.view.run_and_box_bytes(sides);
            return run >= self.view.run_and_box_bytes(&self.view.shape).1.min(LEAST_RUN_IN_FILE);
        };
        let image: Bounds = self.port.map.image(bounds);
        let is_cut = |&axis: &usize| sides[axis] < bounds[axis].len() && self.port.map.moves(axis);
        (0..sides.len()).filter(is_cut).all(|axis: usize| {
            let (moved, step): (usize, isize) = self.port.map.steps[axis];
            let first: usize = if step > 0 { image[moved].start } else { image[moved].end };
            first.is_multiple_of(chunk[moved])
                && (sides[axis] * step.unsigned_abs()).is_multiple_of(chunk[moved])
        })
    }
}

/// Cuts `bounds` into boxes with these `sides`, in row-major order.
pub(super) fn boxes_of(
    bounds: &Bounds,
    sides: &[usize],
) -> impl ExactSizeIterator<Item = Bounds> + use<> {
    let (bounds, sides): (Bounds, Vec<usize>) = (bounds.clone(), sides.into());
    let counts = bounds.iter().zip(&sides).map(|(range, &side)| range.len().div_ceil(side));
    let counts: Vec<usize> = counts.collect();
    let all: usize = counts.iter().copied().fold(1, usize::saturating_mul);
    (0..all).map(move |mut number: usize| {
        let mut part: Bounds = bounds.clone();
        for ((range, &side), &count) in part.iter_mut().zip(&sides).zip(&counts).rev() {
            let start: usize = range.start + number % count * side;
            (*range, number) = (start..range.end.min(start + side), number / count);
        }
        part
    })
}
