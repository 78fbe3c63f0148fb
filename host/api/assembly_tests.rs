//! Has NVIDIA's assembler check a wide sample of joined kernels, which needs no GPU.

use super::closure::{Formula, List, record};
use crate::compile::{every_piece, ptx_for};
use crate::expr::Unpack;
use crate::half::{bf16, f16};
use crate::job::Job;
use crate::{Complex, Edge, Expr, Indices, Random, Stencil, Table};
use ndarray::{Array, Array1, Array2, Array3, ArrayD, Axis, s};
use ndstream_kernels::builtin::reduce::Fold;
use ndstream_toolchain::ResourceUse;

fn assemble(ptx: &str) -> Vec<ResourceUse> {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("closure.ptx");
    std::fs::write(&file, ptx).unwrap();
    let kernels =
        ndstream_toolchain::assemble(&file).unwrap_or_else(|error| panic!("{error}\n{ptx}"));
    assert!(!kernels.is_empty());
    kernels
}

fn map<I: Formula<F, R>, F, R: Unpack>(inputs: I, outputs: impl List, closure: F) -> Job<'static> {
    record(inputs, closure).unwrap().into_map(outputs.list().unwrap()).unwrap()
}

/// Assembles a job's kernel, which must keep its values in registers.
#[track_caller]
fn in_registers(job: Job<'_>) -> String {
    // The two kinds of skeleton take turns.
    let ptx = ptx_for(&job, job.ports.len().is_multiple_of(2));
    for kernel in assemble(&ptx) {
        // The assembler may spill a word or two to fit more threads. Nothing else belongs on the stack.
        assert!(kernel.stack_bytes <= kernel.spilled_bytes.min(8), "{kernel:?}\n{ptx}");
    }
    ptx
}

#[test]
#[ignore = "needs the kernel toolchain"]
fn every_piece_assembles_as_a_copy_and_as_a_call() {
    for longest_copied in [usize::MAX, 0] {
        assemble(&every_piece(longest_copied));
    }
}

#[test]
#[ignore = "needs the kernel toolchain"]
fn every_type_moves_in_vectors_and_with_any_strides() {
    macro_rules! each {
        ($($type:ty),*) => {$(
            let x = Array2::<$type>::default((64, 64));
            let (mut y, mut wide) = (x.clone(), Array2::<f64>::zeros((64, 64)));
            let ptx = in_registers(map(&x, &mut y, |x| x));
            assert!(ptx.contains("ld.v"), "{ptx}");
            let outputs = (y.slice_mut(s![.., ..;-1]), &mut wide);
            in_registers(map((&x, x.t(), x.slice(s![.., ..1])), outputs, |x, t, column| {
                (t.eq(column).cast::<bool>().select(x, t), x.cast::<f64>())
            }));
        )*};
    }
    each!(bool, u8, i16, f16, bf16, u32, f32, i64, f64, Complex<f32>, Complex<f64>);
}

#[test]
#[ignore = "needs the kernel toolchain"]
fn stencils_tables_and_indices_assemble() {
    let (u, mut v) = (Array3::<f32>::zeros((9, 9, 40)), Array3::<f32>::zeros((9, 9, 40)));
    let (bytes, table) = (Array3::<u8>::zeros((9, 9, 40)), Array1::<f32>::zeros(256));
    for edge in [Edge::Nearest, Edge::Constant(1.0), Edge::Reflect, Edge::Wrap] {
        in_registers(map(Stencil(&u, edge), &mut v, |u| {
            (0..3).map(|axis| u.along(Axis(axis), -1) + u.along(Axis(axis), 1)).sum::<Expr<f32>>()
        }));
        in_registers(map(Stencil(u.slice(s![.., .., ..;-1]), edge), &mut v, |u| u.at([2, 0, -7])));
    }
    let inputs = (Stencil(&bytes, Edge::Wrap), Table(&table));
    in_registers(map(inputs, &mut v, |bytes, table| table.at(bytes.at([0, 1, 1]))));

    let mut many_axes = ArrayD::<i64>::zeros(vec![3; 6]);
    in_registers(map(Indices(vec![3; 6]), &mut many_axes, |at| {
        (0..6).map(|axis| at.along(Axis(axis))).sum::<Expr<i64>>()
    }));
}

#[test]
#[ignore = "needs the kernel toolchain"]
fn reductions_assemble() {
    for (fold, totals) in [(Fold::Sum, 1), (Fold::Min, 1), (Fold::Max, 1), (Fold::Sum, 500)] {
        let recording = record(Indices((300, 500)), |at| {
            let mut random = Random::new(1, at.along(Axis(0)));
            random.normal::<f32>() + random.normal::<f64>().cast::<f32>()
        });
        let totals = (&mut Array::<f64, _>::zeros(totals)).list().unwrap().remove(0);
        in_registers(recording.unwrap().into_reduction(totals, fold).unwrap());
    }
}

#[test]
#[ignore = "needs the kernel toolchain"]
fn long_closures_keep_their_constants_in_memory_and_call_their_long_pieces() {
    let (x, mut y) = (Array1::<f64>::zeros(100), Array1::<f64>::zeros(100));
    let ptx =
        ptx_for(&map(&x, &mut y, |x| (0..300).fold(x, |x, k| x.powf(f64::from(k)).sin())), true);
    assert!(ptx.contains("piece_powf_f64, (") && ptx.matches("// load_1x8").count() > 300);
    assemble(&ptx);
}
