//! Chooses among a GPU's kernels for a product, and launches one.
//!
//! In the kernel crate, `tensor_cores` has those for tensor cores, and `tiled_product.rs` those for any GPU.

use super::matrices::{COLUMNS, INNER, Matrix, RESULT, ROWS, stack_and_matrix};
use crate::backend::DeviceInfo;
use crate::job::{
    Argument, FormulaSite, KERNEL_VALUE, StridedChunk, TiledFold, TiledKernel, TiledLaunch,
};
use ndstream_kernels::builtin::pieces::Type;

/// Without tensor cores, a tile has these rows and columns: for `f32`, for a thin result of `f32`, and for a
/// small result or elements of eight bytes.
const SQUARE_TILE: [usize; 2] = [128, 128];
const THIN_TILE: [usize; 2] = [256, 16];
const SMALL_TILE: [usize; 2] = [64, 64];
/// On tensor cores, `f16` and `bf16` have this tile, and the other types a square one.
const WIDE_TILE: [usize; 2] = [128, 256];
/// No tile has a longer side.
pub(super) const LONGEST_SIDE: usize = 256;
/// A result is thin if its shorter side has at most this length.
const THIN_SIDE: usize = 48;

/// Without tensor cores, a panel in shared memory has this many steps of the inner axis, and this padding.
const PANEL_DEPTH: usize = 16;
const PANEL_PADDING: usize = 4;
/// With them, it has this many bytes of each row of the left factor, and of each column of the right.
const PANEL_LINE_BYTES: usize = 128;
/// A block on tensor cores has this much shared memory. It holds two panels of each factor of any type, and every GPU
/// from compute capability 8.0 on allows it.
const TENSOR_SHARED_BYTES: usize = 96 << 10;
const VECTOR_BYTES: usize = 16;

/// A split `f32` product has a smaller error than one of fused multiply-adds from about this many steps on.
const LEAST_SPLIT_STEPS: usize = 64;
/// A part of the inner axis should be this long, to repay storing its partial result.
const LEAST_PART: usize = 256;

/// What multiplies a product's tiles.
#[derive(Clone, Copy)]
pub(super) enum Cores {
    Ordinary,
    /// The kernel comes from the PTX for this architecture, such as `sm_80`.
    Tensor(&'static str),
}

impl Cores {
    /// The fastest for factors of `dtype` over this `domain`, on a GPU of this compute `capability`, if any.
    pub fn choose(dtype: Type, domain: &[usize], capability: Option<(u32, u32)>) -> Self {
        let (stack, [rows, columns, inner]): (&[usize], [usize; 3]) = stack_and_matrix(domain);
        let Some(capability @ (8.., _)) = capability else { return Self::Ordinary };
        // Other GPUs have slow `f64` everywhere, and tensor cores that do not repay six products for one of `f32`.
        let is_for_servers: bool = matches!(capability, (8 | 9, 0) | (10, 0));
        match dtype {
            _ if rows.min(columns) <= THIN_SIDE || is_small(stack, [rows, columns]) => {
                Self::Ordinary
            }
            Type::F16 | Type::Bf16 => Self::Tensor("sm_80"),
            Type::F32 if is_for_servers && inner >= LEAST_SPLIT_STEPS => Self::Tensor("sm_80"),
            Type::F64 if is_for_servers => {
                Self::Tensor(if capability.0 == 8 { "sm_80" } else { "sm_90" })
            }
            _ => Self::Ordinary,
        }
    }
}

fn is_small(stack: &[usize], [rows, columns]: [usize; 2]) -> bool {
    !stack.is_empty() && rows.max(columns) <= SMALL_TILE[0]
}

/// How a GPU cuts a box of the domain into the tiles of its blocks.
pub(super) struct Tiles<'a> {
    cores: Cores,
    /// The type of the factors, as the kernel holds them.
    dtype: Type,
    lengths: &'a [usize],
    tile: [usize; 2],
    /// Whether the kernel computes the transposed product, by taking the right factor as its left one.
    is_transposed: bool,
    /// The axis, `ROWS` or `COLUMNS`, along which the results are folded, if they are.
    folded: Option<usize>,
}

impl<'a> Tiles<'a> {
    /// The tiles that waste least on a box with these `lengths`.
    pub fn new(cores: Cores, dtype: Type, lengths: &'a [usize], folded: Option<usize>) -> Self {
        let (stack, [rows, columns, _]): (&[usize], [usize; 3]) = stack_and_matrix(lengths);
        let (tile, is_transposed): ([usize; 2], bool) = match (cores, dtype) {
            (Cores::Tensor(_), Type::F16 | Type::Bf16) => (WIDE_TILE, columns <= WIDE_TILE[0]),
            (Cores::Tensor(_), _) => (SQUARE_TILE, false),
            _ if dtype != Type::F32 || is_small(stack, [rows, columns]) => (SMALL_TILE, false),
            _ if rows.min(columns) > THIN_SIDE => (SQUARE_TILE, false),
            // One small tile holds what would take several thin ones.
            _ if rows.max(columns) <= SMALL_TILE[0] && rows.min(columns) > THIN_TILE[1] => {
                (SMALL_TILE, false)
            }
            _ => (THIN_TILE, rows < columns),
        };
        // Rows can be lanes only if all sums of a tile fit in shared memory at once.
        let holds_all_sums: bool = match cores {
            Cores::Ordinary => tile != SQUARE_TILE,
            Cores::Tensor(_) => dtype == Type::F32,
        };
        let is_transposed: bool =
            folded.filter(|_| !holds_all_sums).map_or(is_transposed, |axis: usize| axis == COLUMNS);
        Self { cores, dtype, lengths, tile, is_transposed, folded }
    }

    /// The number of tiles along the rows of one result, and along its columns.
    pub fn counts(&self) -> [usize; 2] {
        let side = |axis: usize| self.tile[axis ^ usize::from(self.is_transposed)];
        [ROWS, COLUMNS]
            .map(|axis: usize| stack_and_matrix(self.lengths).1[axis].div_ceil(side(axis)))
    }

    /// The steps of the inner axis in a panel.
    fn depth(&self) -> usize {
        match self.cores {
            Cores::Ordinary => PANEL_DEPTH,
            Cores::Tensor(_) => PANEL_LINE_BYTES / self.dtype.size(),
        }
    }

    /// The kernel is compiled so that a multiprocessor holds this many blocks.
    fn blocks_in_processor(&self) -> usize {
        match self.cores {
            Cores::Ordinary => 2 + usize::from(self.tile == THIN_TILE),
            Cores::Tensor(_) => 1,
        }
    }

    fn shared_bytes(&self) -> usize {
        match self.cores {
            Cores::Ordinary => {
                2 * PANEL_DEPTH
                    * (self.tile[0] + self.tile[1] + 2 * PANEL_PADDING)
                    * self.dtype.size()
            }
            Cores::Tensor(_) => TENSOR_SHARED_BYTES,
        }
    }

    /// Into how many parts, up to `most_parts`, the folded axis or else the inner one is cut, so that all
    /// multiprocessors are busy. If it is not cut, that is 0.
    pub fn parts(&self, device: &DeviceInfo, most_parts: usize) -> usize {
        let (stack, [.., inner]): (&[usize], [usize; 3]) = stack_and_matrix(self.lengths);
        let tiles: usize = stack.iter().chain(&self.counts()).product();
        let at_once: usize = device.processors() * self.blocks_in_processor().min(2);
        if let Some(axis) = self.folded {
            // Starting and ending a part costs about as much as a tile.
            let along: usize = self.counts()[axis];
            let time = |&parts: &usize| {
                (tiles / along * parts).div_ceil(at_once) * (along.div_ceil(parts) + 1)
            };
            let parts: usize =
                (1..=along.min(at_once).min(most_parts)).min_by_key(time).unwrap_or(1);
            return if parts == 1 { 0 } else { parts };
        }
        let wanted: usize = at_once / tiles;
        match wanted.min(inner / LEAST_PART).min(most_parts) {
            0 | 1 => 0,
            parts => inner.div_ceil(inner.div_ceil(parts).next_multiple_of(self.depth())),
        }
    }

    /// The name of the piece for factors of these layouts.
    fn piece(&self, [left, right]: [Layout; 2]) -> String {
        let (dtype, [height, width]): (String, [usize; 2]) =
            (format!("{:?}", self.dtype).to_lowercase(), self.tile);
        if let Cores::Tensor(module) = self.cores {
            return format!("tiled_product_{module}_{dtype}_{}_{}", left.axis, right.axis);
        }
        // There are kernels that load vectors only for the common layouts of `f32`.
        let [left, right]: [&str; 2] = match self.tile {
            SQUARE_TILE if left.has_vectors && right.has_vectors => [left.axis, right.axis],
            THIN_TILE if left.has_vectors => [left.axis, "strided"],
            _ => ["strided"; 2],
        };
        format!("tiled_product_{height}x{width}_{dtype}_{left}_{right}")
    }

    /// What computes `chunk`, which must have the box's lengths. A fold's states have `state_bytes` each.
    pub fn launch(
        &self,
        matrices: &[Matrix; 3],
        state_bytes: usize,
        chunk: &StridedChunk,
    ) -> TiledLaunch {
        let (stack, lengths): (&[usize], [usize; 3]) = stack_and_matrix(self.lengths);
        let ([left, right], [rows, columns]) =
            if self.is_transposed { ([1, 0], [COLUMNS, ROWS]) } else { ([0, 1], [ROWS, COLUMNS]) };
        // These are the matrices that the kernel takes as its own, each with its axes.
        let taken: [(usize, [usize; 2]); 3] =
            [(left, [rows, INNER]), (right, [columns, INNER]), (RESULT, [rows, columns])];
        let site = |(number, axes): (usize, [usize; 2])| {
            let Matrix { port, is_moved, has_formula, .. } = matrices[number];
            let (moved, own): (Option<usize>, Option<usize>) =
                (port.filter(|_| is_moved), Some(KERNEL_VALUE));
            let (passed, returned) = if number == RESULT { (own, moved) } else { (moved, own) };
            let axes: [usize; 2] = axes.map(|axis: usize| stack.len() + axis);
            has_formula.then_some(FormulaSite { formula: number, axes, passed, returned })
        };
        let kernel: TiledKernel = TiledKernel {
            pieces: Vec::new(),
            formulas: taken.map(site).into(),
            outer_axes: (0..stack.len()).collect(),
            blocks_in_processor: self.blocks_in_processor(),
            shared_bytes: self.shared_bytes(),
            fold: None,
        };
        let mut launch: TiledLaunch = TiledLaunch::new(kernel, self.counts().iter().product());

        if let Some(axis) = self.folded {
            self.fold_results(&mut launch, axis, state_bytes, chunk);
        }
        let folding: usize = launch
            .kernel
            .fold
            .as_ref()
            .map_or(0, |fold: &TiledFold| if fold.lanes_are_rows { 1 } else { 2 });
        let (inner_parts, adds): (usize, bool) =
            if folding == 0 { (chunk.parts.max(1), chunk.adds) } else { (1, false) };

        let layouts: [Layout; 2] =
            [0, 1].map(|k: usize| Layout::new(&matrices[taken[k].0], chunk, taken[k].1));
        let mut arguments: Vec<Argument> = Vec::new();
        for (number, axes) in taken {
            arguments.push(matrices[number].port.map_or(Argument::Fixed(0), Argument::First));
            arguments.extend(matrices[number].strides(chunk, axes).map(
                |stride: isize| match stride {
                    1 => Argument::Fixed(1),
                    _ => launch.varying(stride as usize),
                },
            ));
        }
        let steps_in_part: usize =
            lengths[INNER].div_ceil(inner_parts).next_multiple_of(self.depth());
        let results: usize = self.lengths[..stack.len() + INNER].iter().product();
        let numbers: [usize; 5] =
            [lengths[rows], lengths[columns], lengths[INNER], steps_in_part, results];
        arguments.extend(numbers.map(|number: usize| launch.varying(number)));
        arguments.extend([
            Argument::Fixed(adds.into()),
            Argument::Tile,
            bits(taken.map(|(number, _)| matrices[number].is_moved)),
            bits(taken.map(|(number, _)| matrices[number].has_formula)),
            bits(layouts.map(|layout: Layout| layout.has_vectors)),
            Argument::Fixed(folding),
        ]);
        launch.kernel.pieces.push((self.piece(layouts), arguments));
        launch
    }

    /// Has a launch fold its results along `axis`, where it would pass them to the result's formula.
    fn fold_results(
        &self,
        launch: &mut TiledLaunch,
        axis: usize,
        state_bytes: usize,
        chunk: &StridedChunk,
    ) {
        let ((stack, lengths), kept) = (stack_and_matrix(self.lengths), ROWS + COLUMNS - axis);
        let (counts, parts): ([usize; 2], usize) = (self.counts(), chunk.parts.max(1));
        let part_bytes: usize = stack.iter().product::<usize>() * lengths[kept] * state_bytes;
        let numbers: [usize; 5] = [
            counts[kept],
            counts[axis],
            counts[axis].div_ceil(parts),
            part_bytes,
            chunk.adds.into(),
        ];
        let kept_in_tile: usize = kept ^ usize::from(self.is_transposed);
        launch.kernel.fold = Some(TiledFold {
            site: launch.kernel.formulas[RESULT].take().expect("a fold is a formula"),
            lanes_are_rows: kept_in_tile == ROWS,
            lanes_in_tile: self.tile[kept_in_tile],
            numbers: numbers.map(|number: usize| launch.varying(number)),
        });
        launch.tiles = counts[kept] * parts;
    }
}

/// A constant with a bit for each flag. The first flag's is the lowest.
fn bits<const N: usize>(flags: [bool; N]) -> Argument {
    Argument::Fixed(
        flags.iter().rev().fold(0, |bits: usize, &flag: &bool| bits << 1 | usize::from(flag)),
    )
}

/// How a factor lies in memory.
#[derive(Clone, Copy)]
struct Layout {
    /// The axis with the shorter stride, as the pieces' names spell it.
    axis: &'static str,
    /// Whether the factor consists of whole, aligned vectors along that axis.
    has_vectors: bool,
}

impl Layout {
    /// The second of the factor's two `axes` is the inner one.
    fn new(factor: &Matrix, chunk: &StridedChunk, axes: [usize; 2]) -> Self {
        let strides: [isize; 2] = factor.strides(chunk, axes);
        let near: usize = usize::from(strides[1].unsigned_abs() <= strides[0].unsigned_abs());
        let is_aligned = |port: usize| {
            let (first, all_strides) = &chunk.arrays[port];
            let (of_stack, own): (&[isize], [isize; 3]) = stack_and_matrix(all_strides);
            let row_bytes: usize =
                stack_and_matrix(&chunk.lengths).1[axes[near]] * factor.dtype.size();
            let others = of_stack
                .iter()
                .chain([&own[axes[1 - near]]])
                .map(|stride: &isize| stride.unsigned_abs());
            others.chain([*first, row_bytes]).all(|bytes: usize| bytes.is_multiple_of(VECTOR_BYTES))
        };
        let has_vectors: bool =
            factor.is_moved && strides[near] == 1 && factor.port.is_some_and(is_aligned);
        Self { axis: ["outer", "inner"][near], has_vectors }
    }
}
