//! Cuts a box of a matrix product into chunks, and hands each to the code for its device.

use super::cpu;
use super::gpu::{Cores, LONGEST_SIDE, Tiles};
use super::matrices::{COLUMNS, Ending, INNER, Matrix, RESULT, ROWS, stack_and_matrix};
use crate::backend::DeviceInfo;
use crate::job::{ChunkLimits, FormulasOnCpu, FusedFormulas, StridedChunk, StridedKernel};
use crate::job::{FoldId, TiledLaunch, fold_for};
use ndstream_kernels::builtin::pieces::folds;

/// The kernels count the steps of the inner axis in 32 bits.
const MOST_INNER_STEPS: usize = 1 << 31;
/// They also number the tiles in 32 bits. Only a product that is folded can have this many results.
const MOST_RESULTS: usize = 1 << 39;
/// A slow GPU does this many multiplications in under a second, which a display's watchdog allows.
const WATCHED_MULTIPLICATIONS: usize = 1 << 34;
/// A band of a multiple of this many columns consists of whole vectors on either device.
const ALIGNED_COLUMNS: usize = 16;

pub(super) struct ProductKernel {
    pub cores: Cores,
    /// The formulas of the left factor, of the right factor, and of the result.
    pub formulas: FusedFormulas,
    pub matrices: [Matrix; 3],
    pub ending: Ending,
}

impl ProductKernel {
    fn tiles<'a>(&self, lengths: &'a [usize]) -> Tiles<'a> {
        let folded: Option<usize> =
            if let Ending::Folded(axis) = self.ending { Some(axis) } else { None };
        Tiles::new(self.cores, self.matrices[0].dtype, lengths, folded)
    }

    /// The bytes of the accumulator for each lane, if there is one.
    fn state_bytes(&self) -> usize {
        self.merging_fold().map_or(0, |fold: FoldId| fold.step.result.size())
    }
}

/// Halves a chunk of the result until `is_too_large` no longer holds for it, or until no side is longer than
/// `least_side`. The stack is cut first, since that reads no factor twice. Then the rows are cut while they number
/// more than a sixteenth of the columns, and otherwise the columns are.
fn halve_while(lengths: &mut [usize], least_side: usize, is_too_large: impl Fn(&[usize]) -> bool) {
    let rank: usize = lengths.len() - 3;
    while is_too_large(lengths) {
        // Rows are cut further than columns, since a row-major result is then copied in longer runs.
        let side: usize = rank
            + if 16 * lengths[rank + ROWS] > lengths[rank + COLUMNS]
                && lengths[rank + ROWS] > least_side
            {
                ROWS
            } else {
                COLUMNS
            };
        let Some(axis) = (0..rank)
            .find(|&axis: &usize| lengths[axis] > 1)
            .or((lengths[side] > least_side).then_some(side))
        else {
            return;
        };
        lengths[axis] = lengths[axis].next_power_of_two() / 2;
    }
}

impl StridedKernel for ProductKernel {
    fn formulas(&self) -> &FusedFormulas {
        &self.formulas
    }

    fn uses_of_element(&self, domain: &[usize]) -> usize {
        if self.ending == Ending::Added { 1 } else { stack_and_matrix(domain).1[INNER] }
    }

    /// The factors are on the device. So a product is cut only to stream its result, to satisfy a watchdog, to share
    /// it among the CPU's cores, or to count its steps and its tiles in 32 bits.
    fn chunk_lengths(&self, domain: &[usize], limits: ChunkLimits) -> Vec<usize> {
        let mut lengths: Vec<usize> = if limits.is_gpu {
            domain.to_vec()
        } else {
            cpu::chunk_lengths(
                self.matrices[RESULT].dtype,
                self.ending == Ending::Added,
                domain,
                limits.memory,
            )
        };
        let inner: usize = domain.len() - 1;
        let results = |lengths: &[usize]| lengths[..inner].iter().product::<usize>();
        if self.ending == Ending::Added {
            lengths[inner] = lengths[inner].min(MOST_INNER_STEPS);
        } else {
            halve_while(&mut lengths, 1, |lengths: &[usize]| {
                results(lengths) > limits.elements.min(MOST_RESULTS)
            });
        }
        if limits.has_watchdog {
            halve_while(&mut lengths, LONGEST_SIDE, |lengths: &[usize]| {
                results(lengths) * lengths[inner] > WATCHED_MULTIPLICATIONS
            });
        }
        // A file takes short runs through a log, and long ones at once. A narrow last band of columns would
        // leave gaps in the log, each of which costs a system call. So all bands get about the same width.
        if limits.writes_store && self.ending == Ending::Stored {
            let (columns, widest): (usize, usize) = (domain[inner - 1], lengths[inner - 1]);
            let even: usize = columns.div_ceil(columns.div_ceil(widest));
            lengths[inner - 1] = even.next_multiple_of(ALIGNED_COLUMNS).min(widest);
        }
        // If a lane is shared among chunks, each of those needs memory for its own states.
        if let Ending::Folded(axis) = self.ending
            && stack_and_matrix(&lengths).1[axis] < stack_and_matrix(domain).1[axis]
        {
            let (rank, mut room): (usize, usize) =
                (domain.len() - 3, limits.memory / 64 / self.state_bytes());
            for kept in [rank + (ROWS + COLUMNS - axis)].into_iter().chain((0..rank).rev()) {
                lengths[kept] = room.clamp(1, lengths[kept]);
                room /= lengths[kept];
            }
        }
        lengths
    }

    fn merging_fold(&self) -> Option<FoldId> {
        match self.ending {
            Ending::Added => Some(fold_for(folds::sum(), self.matrices[RESULT].dtype)),
            _ => self.formulas.dataflows[RESULT].result_fold().map(|(fold, _)| fold),
        }
    }

    fn parts(
        &self,
        lengths: &[usize],
        device: &DeviceInfo,
        most_parts: usize,
        shares_lanes: bool,
    ) -> usize {
        if device.is_gpu() {
            self.tiles(lengths).parts(device, most_parts)
        } else {
            usize::from(shares_lanes).min(most_parts)
        }
    }

    fn on_gpu(&self, chunk: &StridedChunk) -> TiledLaunch {
        self.tiles(&chunk.lengths).launch(&self.matrices, self.state_bytes(), chunk)
    }

    unsafe fn on_cpu(&self, chunk: &StridedChunk, formulas: &dyn FormulasOnCpu) {
        // SAFETY: this function's conditions are those of `multiply_chunk`.
        unsafe { cpu::multiply_chunk(&self.matrices, chunk, formulas) }
    }
}
