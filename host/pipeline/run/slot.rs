//! One stream with its memory, and a chunk's journey through them.
//!
//! The stream orders the chunk's own steps, and the slot is refilled only after the host has waited
//! for it. So the pipeline needs no events, and slots never wait for each other.

use super::crew::Feeder;
use super::stage::{Piece, Pieces};
use super::stopwatch::Stopwatch;
use super::{Job, Ring, Step, Tally, enqueue, task_launch};
use crate::Result;
use crate::backend::{Address, Direction, Launch, Op, Transfer};
use crate::pipeline::plan::{Chunk, Lens, Pace, Path, Plan, Route, Share, Strides};
use crate::runtime::lane::Lane;
use crate::runtime::recorder::Origin;
use crate::timeline::Stage;
use ndstream_kernels::builtin::movement::REARRANGE;
use std::ops::Range;
use std::sync::Arc;

pub(super) struct Slot<'a> {
    ring: &'a Ring,
    plan: &'a Plan,
    share: &'a Share,
    feeder: &'a Feeder<'a>,
    lane: &'a Arc<Lane>,
    pinned: Address,
    on_device: Address,
    in_flight: Option<InFlight>,
    pieces: Pieces,
    /// Where the kernel finds each operand.
    arrays: Vec<Address>,
    /// What each dense copy was last made from. A broadcast array often repeats from chunk to chunk.
    dense_sources: Vec<Option<(Address, Lens)>>,
    pub tally: Tally,
    pub stopwatch: Stopwatch<'a>,
}

struct InFlight {
    number: usize,
    chunk: Chunk,
    /// Bytes that copy engines move up and down.
    moved: [usize; 2],
    results: usize,
}

impl<'a> Slot<'a> {
    /// # Safety
    /// Nothing else may use slot `index` of `ring`, which is prepared for `plan`. The plan's arrays
    /// must stay borrowed while the slot lives, and each chunk be given to one slot only.
    pub unsafe fn new(
        ring: &'a Ring,
        plan: &'a Plan,
        feeder: &'a Feeder<'a>,
        origins: &'a [Origin],
        device: usize,
        index: usize,
    ) -> Self {
        let (share, operands) = (&plan.shares[device], plan.shares[device].paths.len());
        Self {
            ring,
            plan,
            share,
            feeder,
            stopwatch: Stopwatch::new(ring, plan, origins, device, index),
            lane: &ring.lanes[index],
            pinned: ring.pinned.address + share.constant_bytes + index * share.pinned_bytes,
            on_device: ring.on_device.address + share.constant_bytes + index * share.device_bytes,
            in_flight: None,
            pieces: Pieces { of: Vec::with_capacity(operands), ..Pieces::default() },
            arrays: vec![0; operands],
            dense_sources: vec![None; operands],
            tally: Tally::default(),
        }
    }

    pub fn pace(&self) -> &Pace {
        &self.share.pace
    }

    /// Gathers a chunk, and enqueues its upload, its kernels and its download.
    pub fn start(&mut self, job: &Job<'_>, number: usize, chunk: Chunk) -> Result<()> {
        self.pieces.lay_out(self.share, &self.plan.tiling, &chunk, self.ring.on_device.address);
        self.in_flight = Some(InFlight { number, chunk: chunk.clone(), moved: [0; 2], results: 0 });
        self.stage(number, Stage::Gather);

        self.stopwatch.start();
        let uploaded = self.transfer(Direction::Up, self.pieces.upload.clone())?;
        self.stopwatch.lap(Stage::Upload, "upload", uploaded)?;

        self.make_dense()?;
        let (ring, workspace) = (&self.ring.on_device, self.on_device + self.share.workspace);
        let slot =
            self.on_device - ring.address..self.on_device - ring.address + self.share.device_bytes;
        let (plan, share, lane, arrays) = (self.plan, self.share, self.lane, &self.arrays);
        let step = Step { plan, share, chunk: &chunk, number, lane, arrays, ring, slot, workspace };
        // SAFETY: the stream will have brought this chunk of every operand to `arrays`.
        let results = unsafe { job.compute.enqueue(&step)? };
        self.undo_dense()?;
        let worked_on = self.share.paths.iter().map(|path| path.size * chunk.len()).sum();
        self.stopwatch.lap(Stage::Kernel, job.compute.name(), worked_on)?;

        let totals =
            Transfer::flat(Direction::Down, workspace, self.pinned + self.share.results, results);
        let downloaded =
            self.transfer(Direction::Down, self.pieces.download.clone())? + self.copy(totals)?;
        self.stopwatch.lap(Stage::Download, "download", downloaded)?;
        self.in_flight = Some(InFlight { number, chunk, moved: [uploaded, downloaded], results });
        Ok(())
    }

    /// Waits for the slot's chunk, if it has one, and scatters it.
    pub fn finish(&mut self, job: &Job<'_>) -> Result<()> {
        let Some(done) = self.in_flight.take() else { return Ok(()) };
        self.lane.drain()?;
        // A hook may have enqueued callbacks.
        self.ring.device.panics().resume(Some(&self.lane.clock));
        self.stopwatch.read(done.number)?;
        self.stage(done.number, Stage::Scatter);
        if self.plan.totals.is_some() && job.queue.wait_for_turn(&done.chunk) {
            let first = (self.pinned + self.share.results) as *const f64;
            // SAFETY: the download that wrote these has finished, and they are aligned.
            let results =
                unsafe { std::slice::from_raw_parts(first, done.results / size_of::<f64>()) };
            job.compute.collect(self.plan, &done.chunk, results);
        }

        self.tally.units += done.chunk.units.len();
        self.tally.elements += done.chunk.len();
        self.tally.uploaded += done.moved[0] + self.share.kernel_moves[0] * done.chunk.len();
        self.tally.downloaded += done.moved[1] + self.share.kernel_moves[1] * done.chunk.len();
        let elements_done = job.queue.finish(&done.chunk, self.tally.units);
        job.progress.inspect(|report| report(elements_done, self.plan.tiling.elements()));
        Ok(())
    }

    /// Waits for whatever has been enqueued of a chunk that will not be finished.
    pub fn abandon(&mut self) {
        if self.in_flight.take().is_some() {
            drop(self.lane.drain());
        }
    }

    fn stage(&mut self, number: usize, stage: Stage) {
        self.stopwatch.start();
        // SAFETY: the stream is idle, and this chunk of the arrays is this slot's alone.
        let bytes = unsafe { self.pieces.stage(self.share, self.pinned, stage, self.feeder) };
        self.tally.staged += bytes;
        self.stopwatch.stop_on_host(stage, number, bytes);
    }

    /// Copies `staged` bytes of the slot, and the direct arrays. Returns the bytes in all.
    fn transfer(&self, direction: Direction, staged: Range<usize>) -> Result<usize> {
        let between =
            |host: Address, host_pitch: usize, offset: usize, width: usize, rows: usize| {
                let (host, device) = ((host, host_pitch), (self.on_device + offset, width));
                let ((from, from_pitch), (to, to_pitch)) =
                    if direction == Direction::Up { (host, device) } else { (device, host) };
                self.copy(Transfer { direction, from, to, width, rows, from_pitch, to_pitch })
            };
        let mut bytes = if self.share.mapped {
            0
        } else {
            between(self.pinned + staged.start, staged.len(), staged.start, staged.len(), 1)?
        };
        for (path, piece) in self.pieces.taking(self.share, Route::Direct) {
            let travels = if direction == Direction::Up { path.reads } else { path.writes };
            if let Some((width, rows, pitch)) = piece.packing.as_rows(path.size).filter(|_| travels)
            {
                bytes += between(piece.lowest(), pitch, piece.offset, width, rows)?;
            }
        }
        Ok(bytes)
    }

    fn copy(&self, transfer: Transfer) -> Result<usize> {
        if transfer.bytes() > 0 {
            // SAFETY: both ends are this slot's or this chunk's, and the slot is drained before it goes.
            unsafe { enqueue(self.lane, self.share, &Op::Copy(transfer))? };
        }
        Ok(transfer.bytes())
    }

    /// Where the device holds a piece's first element, and with what strides.
    fn held(&self, path: &Path, piece: &Piece) -> (Address, Strides) {
        let packed_in = |memory: Address| {
            (memory + piece.offset + piece.packing.lead_in_packed, piece.packing.strides)
        };
        match path.route {
            Route::InPlace | Route::Resident => (piece.first, path.strides_in(&self.plan.tiling)),
            Route::Staged if self.share.mapped => packed_in(self.pinned),
            Route::Staged | Route::Direct => packed_in(self.on_device),
        }
    }

    fn make_dense(&mut self) -> Result<()> {
        for (operand, (path, piece)) in self.share.paths.iter().zip(&self.pieces.of).enumerate() {
            let dense = path
                .dense
                .map_or_else(|| self.held(path, piece).0, |offset| self.on_device + offset);
            self.arrays[operand] = dense + piece.halo_before * path.size;
            let is_there = self.dense_sources[operand].is_some_and(|(first, lens)| {
                piece.is_start_of(first, &lens, self.plan.tiling.axes.len())
            });
            if path.dense.is_some() && path.reads && !is_there {
                self.rearrange(path, piece, dense, true)?;
                self.dense_sources[operand] = (!path.writes).then_some((piece.first, piece.lens));
            }
        }
        Ok(())
    }

    fn undo_dense(&self) -> Result<()> {
        let mut written =
            self.share.paths.iter().zip(&self.pieces.of).filter(|(path, _)| path.writes);
        written.try_for_each(|(path, piece)| {
            path.dense.map_or(Ok(()), |offset| {
                self.rearrange(path, piece, self.on_device + offset, false)
            })
        })
    }

    fn rearrange(&self, path: &Path, piece: &Piece, dense: Address, to_dense: bool) -> Result<()> {
        let task = piece.rearrangement(
            path,
            self.plan.tiling.axes.len(),
            self.held(path, piece),
            dense,
            to_dense,
        );
        let launch = task_launch(&self.ring.device, REARRANGE, task, task.len, Launch::BLOCK)?;
        // SAFETY: both layouts are this slot's or this chunk's, and the slot is drained before it goes.
        unsafe { enqueue(self.lane, self.share, &Op::Launch(launch)) }
    }
}

impl Drop for Slot<'_> {
    /// After a panic, too, no work may outlive the borrows of the arrays.
    fn drop(&mut self) {
        self.abandon();
    }
}
