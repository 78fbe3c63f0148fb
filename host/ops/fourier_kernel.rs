//! Transforms the lanes of one chunk: on a GPU with the pieces of `tiled_fourier.rs` in the kernel crate,
//! and on the CPU device with `rustfft`.
//!
//! The job's last two axes are the result's lane and the input's. Its last two ports are the roots of unity
//! and the result.

use super::fused::fullest_port;
use crate::backend::{Address, DeviceInfo};
use crate::graph::{Bounds, Value, whole};
use crate::job::{Argument, FormulaSite, TiledKernel, TiledLaunch};
use crate::job::{
    ChunkLimits, FormulasOnCpu, FusedFormulas, StridedArray, StridedChunk, StridedKernel,
};
use crate::job::{FoldId, KERNEL_VALUE, Operand};
use crate::runtime::memory::layout::row_major_strides;
use crate::sync::lock;
use ndstream_kernels::builtin::fourier::{PADDED_EVERY, TILE_BYTES};
use ndstream_kernels::builtin::pieces::Type;
use num_complex::Complex;
use rustc_hash::FxHashMap;
use rustfft::{Fft, FftNum, FftPlanner};
use std::f64::consts::FRAC_PI_2;
use std::sync::{Arc, LazyLock, Mutex};

/// The lengths of the butterflies, in the order in which they are tried. Those of `f64` start at the
/// second, since 16 such numbers would take too many registers.
const RADICES: [usize; 7] = [16, 8, 4, 2, 3, 5, 7];
/// The shared memory that every GPU gives a block.
const SHARED_BYTES: usize = 48 << 10;
/// While one block waits at a barrier, the loads of the others keep the memory busy. There is one block fewer
/// for `f64`, which needs more registers.
const BLOCKS_IN_PROCESSOR: usize = 4;
/// A core transforms about this many bytes of lanes at once, which stay in its cache.
const CPU_BYTES: usize = 256 << 10;

/// The positions of the formulas.
const INPUT: usize = 0;
const RESULT: usize = 1;

/// A transform of one lane.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct LaneTransform {
    pub len: usize,
    /// The type of the input. A real one gives at most the first `len / 2 + 1` elements of its transform.
    pub input: Type,
}

impl LaneTransform {
    /// The complex type of the result.
    pub fn result(self) -> Type {
        if self.input.parts().1 == size_of::<f32>() { Type::Complex32 } else { Type::Complex64 }
    }

    fn is_real(self) -> bool {
        self.input != self.result()
    }

    /// The length of the complex transform that a GPU does. A real lane is read as one of half the length.
    fn complex_len(self) -> usize {
        self.len / if self.is_real() { 2 } else { 1 }
    }

    /// Whether one kernel can do the transform, if a lane may take up to `bytes`.
    pub fn is_possible(self, bytes: usize) -> bool {
        (2..=bytes.min(TILE_BYTES) / self.result().size()).contains(&self.complex_len())
            && (!self.is_real() || self.len.is_multiple_of(2))
            && self.stages().iter().map(|&(radix, _)| radix).product::<usize>()
                == self.complex_len()
    }

    /// The radix of each stage, and the length of the transforms that it combines.
    fn stages(self) -> Vec<(usize, usize)> {
        let (mut stages, mut span): (Vec<(usize, usize)>, usize) = (Vec::new(), 1);
        for &radix in &RADICES[usize::from(self.result() == Type::Complex64)..] {
            while self.complex_len().is_multiple_of(span * radix) {
                stages.push((radix, span));
                span *= radix;
            }
        }
        stages
    }
}

/// `exp(-2 pi i k / n)`. The angle is first brought within an eighth of a turn, so that it keeps its digits.
fn root(k: usize, n: usize) -> Complex<f64> {
    let quarters: usize = (4 * k + n / 2) / n;
    let (sine, cosine): (f64, f64) =
        (FRAC_PI_2 * ((4 * k) as f64 - (quarters * n) as f64) / n as f64).sin_cos();
    (0..quarters).fold(Complex::new(cosine, -sine), |z: Complex<f64>, _| Complex::new(z.im, -z.re))
}

/// The table that a GPU's kernel needs: the roots of each stage in turn, and then those that untangle a real
/// transform. The tables are kept, since only a few hundred lengths are possible.
pub(super) fn roots_of_unity(transform: LaneTransform) -> Value {
    static TABLES: LazyLock<Mutex<FxHashMap<LaneTransform, Value>>> = LazyLock::new(Mutex::default);
    fn owning<T: Send + Sync + 'static>(roots: Vec<T>, dtype: Type) -> Value {
        let operand: Operand = Operand::new(
            roots.as_ptr() as Address,
            vec![roots.len()],
            vec![size_of::<T>() as isize],
            size_of::<T>(),
        );
        Value::owning(operand, dtype, Some(Arc::new(roots)))
    }
    let table = || {
        let mut roots: Vec<Complex<f64>> = Vec::new();
        for (radix, span) in transform.stages() {
            roots.extend((1..radix).flat_map(|input: usize| {
                (0..span).map(move |k: usize| root(input * k, radix * span))
            }));
        }
        roots.extend(
            (0..=transform.len / 2)
                .filter(|_| transform.is_real())
                .map(|k: usize| root(k, transform.len)),
        );
        match transform.result() {
            Type::Complex32 => owning(
                roots.iter().map(|z| Complex::new(z.re as f32, z.im as f32)).collect(),
                Type::Complex32,
            ),
            wide => owning(roots, wide),
        }
    };
    lock(&TABLES).entry(transform).or_insert_with(table).clone()
}

pub(super) struct FourierKernel {
    transform: LaneTransform,
    formulas: FusedFormulas,
    /// The port whose layout the input is taken to have, if it has any, and the result's port.
    ports: [Option<usize>; 2],
    /// The axes that tell the lanes apart, with those first along which the input's elements lie closest.
    axes: Vec<usize>,
    /// Those of the axes along which the input, and the result, lie closer than along their lanes.
    interleaved: [Option<usize>; 2],
}

/// The axis that tells lanes apart and along which an array's elements lie closest, unless its lane does.
fn interleaved_axis(lengths: &[usize], strides: &[isize]) -> Option<usize> {
    let moving = (0..lengths.len()).filter(|&axis: &usize| lengths[axis] > 1 && strides[axis] != 0);
    moving
        .rev()
        .min_by_key(|&axis: &usize| strides[axis].unsigned_abs())
        .filter(|&axis: &usize| axis + 2 < lengths.len())
}

impl FourierKernel {
    pub fn new(transform: LaneTransform, formulas: FusedFormulas, operands: &[Operand]) -> Self {
        let ports: [Option<usize>; 2] = [
            fullest_port(&formulas.dataflows[INPUT], operands).map(|(port, _)| port),
            Some(operands.len() - 1),
        ];
        let interleaved =
            ports.map(|port| interleaved_axis(&operands[port?].shape, &operands[port?].strides));
        let leading: &Operand = &operands[ports[INPUT].unwrap_or(operands.len() - 1)];
        let mut axes: Vec<usize> = (0..leading.shape.len() - 2).collect();
        axes.sort_by_key(|&axis: &usize| leading.strides[axis].unsigned_abs().wrapping_sub(1));
        Self { transform, formulas, ports, axes, interleaved }
    }

    /// # Safety
    /// The chunk must meet the conditions of `on_cpu`, and `T` be the type of the transform's parts.
    unsafe fn transform_on_cpu<T: FftNum + Default>(
        &self,
        chunk: &StridedChunk,
        formulas: &dyn FormulasOnCpu,
        fft: &dyn Fft<T>,
    ) {
        let rank: usize = chunk.lengths.len() - 2;
        let shape: Vec<usize> = [&chunk.lengths[..rank], &[self.transform.len]].concat();
        // What the input's formula does not write stays zero: the padding, and a real input's imaginary parts.
        let mut lanes: Vec<Complex<T>> = vec![Complex::default(); shape.iter().product()];
        let run_formula = |formula: usize, unused_axis: usize, lanes: &mut [Complex<T>]| {
            let mut buffer: StridedArray = (
                lanes.as_mut_ptr() as Address,
                row_major_strides(&shape, size_of::<Complex<T>>()).into(),
            );
            buffer.1.insert(unused_axis, 0);
            let mut bounds: Bounds = whole(&chunk.lengths);
            bounds[unused_axis] = 0..1;
            // SAFETY: the box is the chunk, neither of whose lanes is longer than those of the buffer.
            unsafe { formulas.run(formula, &bounds, &buffer) };
        };
        run_formula(INPUT, rank, &mut lanes);
        fft.process(&mut lanes);
        run_formula(RESULT, rank + 1, &mut lanes);
    }
}

impl StridedKernel for FourierKernel {
    fn formulas(&self) -> &FusedFormulas {
        &self.formulas
    }

    fn uses_of_element(&self, domain: &[usize]) -> usize {
        domain[domain.len() - 2].min(domain[domain.len() - 1])
    }

    /// A chunk grows first along the axes that give its arrays long runs in memory.
    fn chunk_lengths(&self, domain: &[usize], limits: ChunkLimits) -> Vec<usize> {
        let (rank, on_cpu): (usize, usize) =
            (domain.len() - 2, CPU_BYTES / self.transform.result().size() / self.transform.len);
        let most_lanes: usize = (limits.elements / domain[rank].max(domain[rank + 1]))
            .min(if limits.is_gpu { u32::MAX as usize / 2 } else { on_cpu });
        let mut lengths: Vec<usize> = [&vec![1; rank], &domain[rank..]].concat();
        let mut grow = |axis: usize, most_lanes: usize| {
            let others: usize = lengths[..rank].iter().product::<usize>() / lengths[axis];
            lengths[axis] = (most_lanes / others).clamp(1, domain[axis]);
        };
        if let [Some(input), Some(result)] = self.interleaved
            && input != result
        {
            grow(input, most_lanes.isqrt());
        }
        self.interleaved
            .iter()
            .rev()
            .flatten()
            .chain(&self.axes)
            .for_each(|&axis: &usize| grow(axis, most_lanes));
        lengths
    }

    fn merging_fold(&self) -> Option<FoldId> {
        None
    }

    fn parts(&self, _: &[usize], _: &DeviceInfo, _: usize, _: bool) -> usize {
        0
    }

    fn on_gpu(&self, chunk: &StridedChunk) -> TiledLaunch {
        use Argument::{First, Fixed, Tile};
        let (rank, len, size): (usize, usize, usize) =
            (chunk.lengths.len() - 2, self.transform.complex_len(), self.transform.result().size());
        // With an odd pitch, the threads that take neighbouring lanes use different banks of shared memory.
        let pitch: usize = (len + len / PADDED_EVERY) | 1;
        let lanes: usize = (TILE_BYTES / size / len).min(SHARED_BYTES / size / pitch);

        // A tile's lanes are neighbours along one axis. A staged chunk may have another layout than its array.
        let interleaved: [Option<usize>; 2] =
            self.ports.map(|port| interleaved_axis(&chunk.lengths, &chunk.arrays[port?].1));
        let longest: usize = (0..rank).max_by_key(|&axis: &usize| chunk.lengths[axis]).unwrap_or(0);
        let axis: usize = interleaved[INPUT].or(interleaved[RESULT]).unwrap_or(longest);
        let kernel: TiledKernel = TiledKernel {
            pieces: Vec::new(),
            formulas: vec![
                Some(FormulaSite {
                    formula: INPUT,
                    axes: [axis, rank + 1],
                    passed: None,
                    returned: Some(KERNEL_VALUE),
                }),
                Some(FormulaSite {
                    formula: RESULT,
                    axes: [axis, rank],
                    passed: Some(KERNEL_VALUE),
                    returned: None,
                }),
            ],
            outer_axes: (0..rank).filter(|&other: &usize| other != axis).collect(),
            blocks_in_processor: BLOCKS_IN_PROCESSOR
                - usize::from(size > size_of::<Complex<f32>>()),
            shared_bytes: lanes * pitch * size,
            fold: None,
        };
        let mut launch: TiledLaunch = TiledLaunch::new(kernel, chunk.lengths[axis].div_ceil(lanes));

        let tile: [Argument; 3] = [lanes, len, pitch].map(Fixed);
        let mut part = |formula: usize, present: usize| {
            let present: Argument = if present == self.transform.len {
                Fixed(present)
            } else {
                launch.varying(present)
            };
            [
                &tile[..],
                &[
                    Tile,
                    launch.varying(chunk.lengths[axis]),
                    present,
                    Fixed((interleaved[formula] == Some(axis)).into()),
                ],
            ]
            .concat()
        };
        let (load, mut store): (Vec<Argument>, Vec<Argument>) =
            (part(INPUT, chunk.lengths[rank + 1]), part(RESULT, chunk.lengths[rank]));
        let (kind, float): (&str, String) =
            (if self.transform.is_real() { "real" } else { "complex" }, format!("f{}", 4 * size));
        let (pieces, roots) = (&mut launch.kernel.pieces, First(chunk.arrays.len() - 2));
        pieces.push((format!("tiled_fft_load_{kind}_{float}"), load));
        // The stages before one with a span of `s` have `s - 1` roots in all.
        for (radix, span) in self.transform.stages() {
            pieces.push((
                format!("tiled_fft_stage_{radix}_{float}"),
                [&tile[..], &[Fixed(span), roots, Fixed(span - 1)]].concat(),
            ));
        }
        store.extend([roots, Fixed(len - 1)].into_iter().filter(|_| self.transform.is_real()));
        pieces.push((format!("tiled_fft_store_{kind}_{float}"), store));
        launch
    }

    unsafe fn on_cpu(&self, chunk: &StridedChunk, formulas: &dyn FormulasOnCpu) {
        // A planner keeps each plan that it has made.
        static SINGLE: LazyLock<Mutex<FftPlanner<f32>>> =
            LazyLock::new(|| Mutex::new(FftPlanner::new()));
        static DOUBLE: LazyLock<Mutex<FftPlanner<f64>>> =
            LazyLock::new(|| Mutex::new(FftPlanner::new()));
        fn plan<T: FftNum>(planner: &Mutex<FftPlanner<T>>, len: usize) -> Arc<dyn Fft<T>> {
            lock(planner).plan_fft_forward(len)
        }
        // SAFETY: this method requires the same of the chunk, and each arm names the type of its parts.
        unsafe {
            match self.transform.result() {
                Type::Complex32 => {
                    self.transform_on_cpu(chunk, formulas, &*plan(&SINGLE, self.transform.len))
                }
                _ => self.transform_on_cpu(chunk, formulas, &*plan(&DOUBLE, self.transform.len)),
            }
        }
    }
}
