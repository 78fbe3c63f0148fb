//! Has NVIDIA's assembler check a wide sample of joined kernels, which needs no GPU.

use super::closure::{Formula, ListOperands, record};
use crate::backend::cpu::DryGpu;
use crate::codegen::{every_piece, every_tiled_piece, ptx_for};
use crate::expr::Unpack;
use crate::half::{bf16, f16};
use crate::job::Job;
use crate::{
    Complex, CpuOptions, Device, DeviceArray, Edge, Engine, Expr, Indices, Keep, Stencil, Table,
    while_loop,
};
use ndarray::{Array1, Array2, Array3, ArrayD, Axis, s};
use ndstream_toolchain::ResourceUse;
use std::sync::Arc;

fn assemble(ptx: &str) -> Vec<ResourceUse> {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("closure.ptx");
    std::fs::write(&file, ptx).unwrap();
    let kernels =
        ndstream_toolchain::assemble(&file).unwrap_or_else(|error| panic!("{error}\n{ptx}"));
    assert!(!kernels.is_empty());
    kernels
}

fn map<I: Formula<F, R>, F, R: Unpack>(
    inputs: I,
    outputs: impl ListOperands,
    closure: F,
) -> Job<'static> {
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
    assert!(every_tiled_piece().flat_map(|ptx| assemble(&ptx)).count() > 3);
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
                (t.eq(column).cast::<bool>().if_else(x, t), x.cast::<f64>())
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
fn loops_assemble_nested_and_with_tables_and_stencils() {
    let (c, mut steps) = (Array1::<Complex<f32>>::zeros(64), Array1::<u32>::zeros(64));
    let ptx = in_registers(map(&c, &mut steps, |c| {
        while_loop(c, 99, |z| z.norm_sqr().le(4.0), |z| z * z + c).1
    }));
    assert!(ptx.contains("// while_loop") && ptx.contains("// when"), "{ptx}");

    let (u, mut v, table) =
        (Array2::<u8>::zeros((9, 64)), Array2::<f64>::zeros((9, 64)), Array1::<f64>::zeros(9));
    in_registers(map((Stencil(&u, Edge::Reflect), Table(&table)), &mut v, |u, table| {
        let inner =
            |k: Expr<u8>| while_loop(k, 9, |k| table.at(k).lt(0.5), |k| k + u.at([1, -1])).0;
        let start = (u.centre(), Expr::from(0.0), Expr::from(true));
        while_loop(
            start,
            9,
            |(_, _, goes)| goes,
            |(k, sum, _)| (inner(k), sum + table.at(k), k.gt(1).into()),
        )
        .0
        .1
    }));
}

#[test]
#[ignore = "needs the kernel toolchain"]
fn reductions_scans_bins_and_products_assemble() {
    let gpu = Arc::new(DryGpu::default());
    let mut options = CpuOptions::new();
    options.dry_gpu = Some(Arc::clone(&gpu));
    let engine = Engine::new(&Device::cpu_with(options).unwrap()).unwrap();
    let arrays = [(8192, 128), (512, 1024), (100_000, 4), (7, 50_001)]
        .map(|shape| DeviceArray::<f32, _>::zeros(engine.device(), shape).unwrap());
    for (x, axis) in
        arrays.iter().map(|array| engine.lazy(array)).zip([Axis(0), Axis(1), Axis(1), Axis(0)])
    {
        let e = (&x - x.max_axis(Keep(axis))).exp();
        engine.eval_on_device((&(&e / e.sum_axis(Keep(axis))), &x.cumsum(axis))).unwrap();
        engine
            .eval_on_device((
                &x.mean(),
                &x.var(0.0),
                &x.min(),
                &x.argmax(),
                &x.nanstd_axis(axis, 1.0),
            ))
            .unwrap();
    }
    let x = engine.lazy(&arrays[0]);
    let labels = x.argmin_axis(Axis(1));
    engine
        .eval_on_device((
            &x.scatter_add(&labels, 16),
            &x.scatter_add(&labels, 5000),
            &x.cast::<i8>().scatter_add(&labels, 9),
        ))
        .unwrap();
    engine
        .eval_on_device((
            &x.histogram(256, 0.0..=1.0),
            &labels.bincount(1 << 20),
            &x.select(Axis(0), &labels),
            &x.flatten().cummax(Axis(0)),
        ))
        .unwrap();
    let (thin, wide, z) = (x.slice(s![..16, ..]), x.cast::<f64>(), x.cast::<Complex<f32>>());
    engine
        .eval_on_device((
            &x.t().dot(&x),
            &x.dot(thin.t()),
            &wide.t().dot(&wide),
            &z.product_axis(Axis(0)),
            &z.cumsum(Axis(1)),
        ))
        .unwrap();
    engine.reduce(Stencil(&arrays[0], Edge::Reflect), |u| u.at([1, -1])).sum_axis(Axis(1)).unwrap();
    let halved = x.mapv(|x| while_loop(x, 50, |x| x.gt(1.0), |x| 0.5 * x).0);
    let centred = &halved - halved.mean_axis(Keep(Axis(1)));
    engine.eval_on_device((&centred, &halved.sum(), &halved.cumsum(Axis(0)))).unwrap();
    engine.normal::<f64, _>((300, 500), 1).cast::<u8>().sum().eval().unwrap();

    engine
        .eval_on_device((
            &x.dot(x.t().slice(s![.., ..128]).abs().reshape((128, 128))),
            &x.slice(s![.., ..99]).t().dot(&x),
        ))
        .unwrap();

    let (square, stack) = (x.slice(s![..128, ..]), x.reshape((256, 64, 64)));
    let layer = (x.abs().dot(&square) + x.row(0)).mapv(|x| x.max(0.0));
    let frames = x.flatten().axis_windows(Axis(0), 1000, 250).rfft(Axis(1)).norm();
    let columns = wide.cast::<Complex<f64>>().fft(Axis(0));
    engine.eval_on_device((&layer, &stack.matmul(&stack), &frames, &columns)).unwrap();

    let (narrow, half) = (x.cast::<bf16>(), x.cast::<f16>());
    engine.eval_on_device((&narrow.dot(narrow.t()), &half.t().dot(&half))).unwrap();

    let (nearest, _) = x.dot(x.t()).smallest(Axis(1), 3);
    engine
        .eval_on_device((
            &nearest,
            &x.dot(thin.t()).argmin_axis(Axis(1)),
            &wide.dot(wide.t()).var_axis(Axis(0), 0.0),
        ))
        .unwrap();

    let modules = gpu.take();
    assert!(modules.len() > 40, "{}", modules.len());
    for ptx in &modules {
        assert!(
            assemble(ptx).iter().all(|kernel| kernel.stack_bytes <= 2 * kernel.spilled_bytes),
            "{ptx}"
        );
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
