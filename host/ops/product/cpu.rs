//! The CPU device's product. A core goes through its chunk in blocks, and keeps what a formula gives or takes
//! in a buffer.

use super::matrices::{COLUMNS, INNER, Matrix, RESULT, ROWS, stack_and_matrix};
use crate::backend::Address;
use crate::graph::Bounds;
use crate::job::{FormulasOnCpu, StridedArray, StridedChunk};
use ndarray::Dimension;
use ndstream_kernels::builtin::cpu_product::{DEPTH as CPU_DEPTH, Product as CpuProduct};
use ndstream_kernels::builtin::pieces::Type;

/// The axes of the left factor, of the right factor, and of the result.
const MATRIX_AXES: [[usize; 2]; 3] = [[ROWS, INNER], [INNER, COLUMNS], [ROWS, COLUMNS]];

/// A core's chunk has a result of about this side, and about this many multiplications. The inner
/// axis is cut only if the result has fewer than so many chunks.
const CPU_SIDE: usize = 256;
const CPU_MULTIPLICATIONS: usize = 1 << 23;
const CPU_CHUNKS: usize = 32;
/// The inner axis is cut into at most this many parts, because the cores add theirs to the result one at a time.
const CPU_PARTS: usize = 256;

/// The lengths of a core's chunk of a product of `dtype`. Its inner axis is whole unless it `can_be_cut`.
pub(super) fn chunk_lengths(
    dtype: Type,
    can_be_cut: bool,
    domain: &[usize],
    memory: usize,
) -> Vec<usize> {
    let (stack, [rows, columns, inner]): (&[usize], [usize; 3]) = stack_and_matrix(domain);
    let width: usize = columns.min(CPU_SIDE);
    let chunks = |height: usize| {
        stack.iter().product::<usize>() * rows.div_ceil(height) * columns.div_ceil(width)
    };
    // Each chunk copies its part of the right factor, which costs less in a taller one.
    let tall: usize = CPU_SIDE * if chunks(2 * CPU_SIDE) >= CPU_CHUNKS { 2 } else { 1 };
    let height: usize = rows.min(tall.max(CPU_MULTIPLICATIONS / width.saturating_mul(inner)));
    let has_few_chunks: bool = chunks(height) < CPU_CHUNKS;
    // Each core that takes a part of the inner axis needs memory for its partial result.
    let has_room: bool = height * width * dtype.size() <= memory / 64;
    let depth: usize = match can_be_cut && has_few_chunks && has_room {
        true => inner.min(
            CPU_SIDE.max(CPU_MULTIPLICATIONS / (height * width)).max(inner.div_ceil(CPU_PARTS)),
        ),
        false => inner,
    };
    let mut room: usize = if depth < inner {
        1
    } else {
        CPU_MULTIPLICATIONS / (height * width).saturating_mul(depth)
    };
    let mut lengths: Vec<usize> = [stack, &[height, width, depth]].concat();
    for len in lengths[..stack.len()].iter_mut().rev() {
        *len = room.clamp(1, *len);
        room /= *len;
    }
    lengths
}

/// The core's product moves whole vectors along the rows of its right factor and of its result. If the
/// transposed product has such rows and this one has not, this returns that, which has the same bits.
fn in_best_order(product: CpuProduct) -> CpuProduct {
    let CpuProduct { matrices, lengths: [rows, columns, inner], adds } = product;
    let [left, right, result] = matrices.map(|(first, [down, along])| (first, [along, down]));
    let has_rows = |(_, [_, along]): (Address, [isize; 2])| along == 1;
    match has_rows(left) && has_rows(result) && !has_rows(matrices[RESULT]) {
        true => {
            CpuProduct { matrices: [right, left, result], lengths: [columns, rows, inner], adds }
        }
        false => product,
    }
}

/// Multiplies one box of the chunk, which has one matrix of the stack. A matrix with a formula lies in its buffer.
///
/// # Safety
/// The chunk must meet the conditions of `multiply_chunk`. Each buffer that is used must have room for the box.
unsafe fn multiply_block(
    matrices: &[Matrix; 3],
    chunk: &StridedChunk,
    block: &Bounds,
    buffers: [Address; 3],
    formulas: &dyn FormulasOnCpu,
) {
    let (rank, size): (usize, usize) = (block.len() - 3, matrices[RESULT].dtype.size());
    let lengths: [usize; 3] = [ROWS, COLUMNS, INNER].map(|axis: usize| block[rank + axis].len());
    let array = |matrix: usize| -> StridedArray {
        if let Matrix { port: Some(port), has_formula: false, .. } = matrices[matrix] {
            let (first, strides) = chunk.arrays[port].clone();
            let to_corner =
                block.iter().zip(&strides).map(|(range, stride)| range.start as isize * stride);
            return (first.wrapping_add_signed(to_corner.sum()), strides);
        }
        // A buffer has the order of the array that its formula reads or writes.
        let [mut outer, mut inner]: [usize; 2] = MATRIX_AXES[matrix];
        if let [down @ (1..), across] =
            matrices[matrix].strides(chunk, [outer, inner]).map(isize::unsigned_abs)
            && down < across
        {
            (outer, inner) = (inner, outer);
        }
        let mut buffer: StridedArray = (buffers[matrix], block.iter().map(|_| 0).collect());
        (buffer.1[rank + outer], buffer.1[rank + inner]) =
            ((lengths[inner] * size) as isize, size as isize);
        buffer
    };
    let arrays: [StridedArray; 3] = [0, 1, RESULT].map(array);
    let run_formula = |matrix: usize, unused_axis: usize| {
        let mut bounds: Bounds = block.clone();
        bounds[rank + unused_axis] = 0..1;
        // SAFETY: the box lies in the chunk, and the buffer has room for it. A result's has been filled.
        unsafe { formulas.run(matrix, &bounds, &arrays[matrix]) };
    };
    let has_formula = |matrix: usize| matrices[matrix].has_formula;
    [(0, COLUMNS), (1, ROWS)]
        .into_iter()
        .filter(|&(factor, _)| has_formula(factor))
        .for_each(|(factor, axis)| run_formula(factor, axis));

    let matrix = |matrix: usize| {
        (
            arrays[matrix].0,
            MATRIX_AXES[matrix].map(|axis: usize| arrays[matrix].1[rank + axis] / size as isize),
        )
    };
    let adds: bool = (chunk.adds && !has_formula(RESULT)) || block[rank + INNER].start > 0;
    let product: CpuProduct =
        in_best_order(CpuProduct { matrices: [0, 1, RESULT].map(matrix), lengths, adds });
    // SAFETY: the matrices are the box's parts of the chunk's arrays, or buffers, and all hold this type.
    unsafe {
        match matrices[RESULT].dtype {
            Type::F32 => product.on_cpu::<f32>(),
            Type::F64 => product.on_cpu::<f64>(),
            _ => product.on_cpu::<i64>(),
        }
    }
    if has_formula(RESULT) && block[rank + INNER].end == chunk.lengths[rank + INNER] {
        run_formula(RESULT, INNER);
    }
}

/// # Safety
/// The chunk's arrays must be valid host memory of the job's types, and nothing else may use its results.
pub(super) unsafe fn multiply_chunk(
    matrices: &[Matrix; 3],
    chunk: &StridedChunk,
    formulas: &dyn FormulasOnCpu,
) {
    let (stack, lengths): (&[usize], [usize; 3]) = stack_and_matrix(&chunk.lengths);
    let has_formulas: bool = matrices.iter().any(|matrix: &Matrix| matrix.has_formula);
    // A block of thin matrices is taller, so that its formulas have enough elements to repay their start.
    let height: usize = CPU_SIDE * CPU_SIDE / lengths[COLUMNS].max(lengths[INNER]).min(CPU_SIDE);
    let steps: [usize; 3] = if has_formulas { [height, CPU_SIDE, CPU_DEPTH] } else { lengths };
    let mut buffers: [Vec<u64>; 3] = [0, 1, RESULT].map(|matrix: usize| {
        let len: usize = MATRIX_AXES[matrix]
            .iter()
            .map(|&axis: &usize| steps[axis].min(lengths[axis]))
            .product();
        vec![0; if matrices[matrix].has_formula { len } else { 0 }]
    });
    let buffers: [Address; 3] =
        buffers.each_mut().map(|buffer: &mut Vec<u64>| buffer.as_mut_ptr() as Address);
    let counts: [usize; 3] =
        [ROWS, COLUMNS, INNER].map(|axis: usize| lengths[axis].div_ceil(steps[axis]));
    // The inner axis changes fastest, so a block of the result is finished before the next is begun.
    for index in ndarray::indices([stack, &counts].concat()) {
        let (in_stack, numbers): (&[usize], [usize; 3]) = stack_and_matrix(index.slice());
        let own = (0..3).map(|axis: usize| {
            numbers[axis] * steps[axis]..lengths[axis].min((numbers[axis] + 1) * steps[axis])
        });
        let block: Bounds = in_stack.iter().map(|&k: &usize| k..k + 1).chain(own).collect();
        // SAFETY: the block lies in the chunk, and each buffer has room for a matrix's part of it.
        unsafe { multiply_block(matrices, chunk, &block, buffers, formulas) };
    }
}
