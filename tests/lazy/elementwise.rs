//! Sources, operators, methods and closures.

use crate::common;
use crate::support::{column_major, engines, moderate, poisoned, random};
use approx::assert_relative_eq;
use ndarray::{Array1, Array2, Axis, Zip, array, s};
use ndstream::{
    Complex, DeviceArray, Edge, Expr, Float, Indices, Lazy, Random, Stencil, Table, lit,
};

#[test]
fn sines_and_cosines_are_within_two_units_for_angles_of_any_size() {
    let mut x = random(3, 200_003, |rng| match rng.u8(..4) {
        0 => f32::from_bits(rng.u32(..)),
        // The result is tiny near a multiple of a quarter turn, so any error of the reduction shows there.
        1 => (f64::from(rng.i32(-50_000..50_000)) * std::f64::consts::FRAC_PI_2) as f32,
        _ => (rng.f32() - 0.5) * 2_f32.powi(rng.i32(-3..19)),
    });
    let edges = [0.0, f32::from_bits(1), 65_536_f32.next_down(), 65_536.0, f32::MAX, f32::INFINITY];
    x.iter_mut()
        .zip(edges.into_iter().flat_map(|edge| [edge, -edge]))
        .for_each(|(x, edge)| *x = edge);
    let engine = common::engine();
    let lazy = engine.lazy(&x);
    let (sines, cosines) = engine.eval((&lazy.sin(), &lazy.cos())).unwrap();
    for ((&x, sine), cosine) in x.iter().zip(sines).zip(cosines) {
        for (found, exact) in [(sine, f64::from(x).sin()), (cosine, f64::from(x).cos())] {
            let units = found.to_bits().abs_diff((exact as f32).to_bits());
            assert!(units <= 2 || (found.is_nan() && exact.is_nan()), "{x}: {found}, not {exact}");
        }
    }
}

/// So long a closure calls its sine, which makes a call of its own for a huge angle.
#[test]
fn a_closure_of_hundreds_of_sines_and_cosines_reduces_huge_angles() {
    let x = random(4, 1001, |rng| rng.f32() - 0.5);
    let scales = || (0..100).map(|power| 2_f32.powi(power));
    let sums = common::engine().map(&x, |x| {
        scales().map(|scale| (x * scale).sin() + (x * scale).cos()).sum::<Expr<f32>>()
    });
    let exact =
        |x: f32| scales().map(|scale| f64::from(x * scale)).map(|x| x.sin() + x.cos()).sum();
    assert_relative_eq!(sums.unwrap().mapv(f64::from), x.mapv(exact), epsilon = 1e-4);
}

#[test]
fn operators_broadcast_and_take_numbers_and_arrays() {
    let (engine, a, row) =
        (common::engine(), random(1, (30, 40), moderate), random(2, 40, moderate));
    let resident = DeviceArray::from_array(engine.device(), &row).unwrap();
    let x = engine.lazy(&a);
    let mut y = (2.0 - &x) * &row / (&x * &x + 1.0) - &resident;
    y += x.slice(s![.., ..1]);
    assert_eq!(
        poisoned(&-y, f32::NAN),
        -((2.0 - &a) * &row / (&a * &a + 1.0) - &row + a.slice(s![.., ..1]))
    );

    let bits = random(3, 100, |rng| rng.u16(..));
    let lazy = engine.lazy(&bits);
    assert_eq!(
        ((!&lazy >> 3) ^ (&lazy % 7) | 1).count_ones().eval().unwrap(),
        bits.mapv(|x| ((!x >> 3) ^ (x % 7) | 1).count_ones())
    );
}

#[test]
fn methods_are_those_of_closures() {
    let (engine, a, b) = (common::engine(), random(4, (50, 1), moderate), random(5, 20, moderate));
    let x = engine.lazy(&a);
    let found = engine
        .eval((&x.atan2(&b), &x.clamp(-1.0, &b), &x.fmax(&b), &x.mul_add(2.0, &b), &x.lt(&b)))
        .unwrap();
    assert_eq!(
        found,
        engine
            .map((&a, &b), |a, b| (
                a.atan2(b),
                a.clamp(-1.0, b),
                a.max(b),
                a.mul_add(2.0, b),
                a.lt(b)
            ))
            .unwrap()
    );
    let z = array![Complex::new(3.0, -4.0)];
    assert_eq!(
        engine.eval((&engine.lazy(&z).conj().im(), &engine.lazy(&z).norm())).unwrap(),
        (array![4.0], array![5.0])
    );
}

#[test]
fn generic_code_is_short() {
    fn standardised<'a, T: Float>(x: &Lazy<'a, T, ndarray::Ix1>) -> Lazy<'a, T, ndarray::Ix1> {
        ((x - x.mean()) / x.std(0.0)).mapv(|z| z * lit(0.5))
    }
    assert_eq!(
        standardised(&common::engine().range(1.0_f32, 4.0, 2.0)).eval().unwrap(),
        array![-0.5, 0.5]
    );
}

#[test]
fn each_result_has_its_own_shape_and_the_order_of_its_source() {
    let (engine, a) = (common::engine(), column_major(&random(6, (8, 5), moderate)));
    let (x, row) = (engine.lazy(&a), engine.range(0.0, 5.0, 1.0));
    let (sum, doubled) = engine.eval((&(&x + &row), &(&row * 2.0))).unwrap();
    assert!(sum.t().is_standard_layout() && doubled.dim() == 5);
    assert_eq!((&x + &row).eval_on_device().unwrap().to_array().unwrap(), sum);

    let (mut wide, mut resident) = (
        Array2::from_elem((3, 10), f32::NAN),
        DeviceArray::zeros(engine.device(), (5, 8)).unwrap(),
    );
    engine.eval_into((&row, &x), (wide.slice_mut(s![.., ..;-2]), resident.view_mut().t())).unwrap();
    assert_eq!(wide.slice(s![2, 1..;2]), array![4.0, 3.0, 2.0, 1.0, 0.0]);
    assert!(wide.slice(s![.., ..;2]).iter().all(|x| x.is_nan()));
    assert_eq!(resident.to_array().unwrap(), a.t());
}

#[test]
fn ranges_and_random_arrays() {
    let engine = common::engine();
    assert_eq!(engine.range(10_i8, -128, -60).eval().unwrap(), array![10, -50, -110]);
    assert_eq!(
        engine.range(u64::MAX - 2, u64::MAX, 1).eval().unwrap(),
        array![u64::MAX - 2, u64::MAX - 1]
    );
    assert_eq!(engine.range(3, 1, 1).eval().unwrap(), Array1::<i32>::zeros(0));
    assert_eq!(engine.range(0.0, 1.0, 0.25).eval().unwrap(), Array1::range(0.0, 1.0, 0.25));
    assert_relative_eq!(
        engine.linspace(0.1, 7.0, 50).eval().unwrap(),
        Array1::linspace(0.1, 7.0, 50)
    );
    assert_eq!(engine.linspace(2.0, 7.0, 1).eval().unwrap(), array![2.0]);

    let expected =
        engine.map(Indices((40, 50)), |at| Random::new(9, at.flat()).uniform::<f64>()).unwrap();
    let part = engine.uniform::<f64, _>((40, 50), 9).t().slice(s![3..;2, ..;-1]);
    assert_eq!(part.eval().unwrap(), expected.t().slice(s![3..;2, ..;-1]));
}

#[test]
fn stencils_of_computed_values_keep_their_edges_in_slabs() {
    let (picture, table) = (random(7, (300, 200), moderate), array![0.5_f32, 2.0]);
    for edge in [Edge::Nearest, Edge::Reflect, Edge::Constant(3.0), Edge::Wrap] {
        let blur = |u: ndstream::Neighbours<f32>| u.at([-2, 0]) + u.at([1, 1]) + u.centre();
        let plain = common::engine();
        let once = plain.map(Stencil(&picture.abs(), edge), blur).unwrap();
        let expected = Zip::from(&plain.map(Stencil(&once, edge), blur).unwrap())
            .map_collect(|&x| x * table[usize::from(x > 18.0)]);
        for engine in engines(4 * picture.len()) {
            let once = engine.lazy_map(Stencil(&engine.lazy(&picture).abs(), edge), blur);
            let twice = engine
                .lazy_map((Stencil(&once, edge), Table(&engine.lazy(&table))), |u, table| {
                    blur(u) * table.at(blur(u).gt(18.0).cast::<u8>())
                });
            assert_eq!(poisoned(&twice, f32::NAN), expected);
            assert_eq!(
                twice.t().slice(s![5.., ..;3]).eval().unwrap(),
                expected.t().slice(s![5.., ..;3])
            );
            assert_eq!(
                twice.max_axis(Axis(0)).eval().unwrap(),
                expected.fold_axis(Axis(0), f32::MIN, |a, b| a.max(*b))
            );
        }
    }
}

#[test]
fn a_long_chain_needs_no_deep_stack_and_many_inputs_no_wide_kernel() {
    let engine = ndstream::Engine::new(&ndstream::Device::cpu()).unwrap();
    let chain = (0..30_000).fold(engine.range(0, 3, 1), |x, _| x + 1);
    assert_eq!(chain.eval().unwrap(), array![30_000, 30_001, 30_002]);

    let (engine, rows) = (common::engine(), random(8, (150, 9), |rng| rng.i32(..) / 200));
    let total = rows.rows().into_iter().fold(engine.zeros(9), |total, row| total + row);
    assert_eq!(total.eval().unwrap(), rows.sum_axis(Axis(0)));
}

#[test]
fn any_part_of_a_stencil_has_its_true_neighbours() {
    let (u, labels) =
        (random(9, (60, 9, 50), crate::support::whole::<f32>), random(10, 60, |rng| rng.u8(..4)));
    let (row, rise) =
        (u.slice(s![0, 0, ..]), |u: ndstream::Neighbours<f32>| u.at([1, 0, -1]) - u.centre());
    let plain = common::engine();
    let expected = plain.map(Stencil(&u, Edge::Nearest), rise).unwrap();
    let stretched =
        plain.map((Stencil(row, Edge::Nearest), &u), |row, u| row.at([-1]) + u).unwrap();
    for engine in engines(4 * u.len()) {
        let (x, exact) = (engine.lazy(&u), engine.lazy(&expected));
        let found = engine.lazy_map(Stencil(&x, Edge::Nearest), rise);
        assert_eq!(found.slice(s![7..8, .., 20]).eval().unwrap(), expected.slice(s![7..8, .., 20]));
        assert_eq!(
            found.histogram(9, -9.0..=9.0).eval().unwrap(),
            exact.histogram(9, -9.0..=9.0).eval().unwrap()
        );
        let [ours, theirs] = [&found, &exact]
            .map(|own| own.scatter_add(&labels, 4).slice(s![.., .., 2..5]).eval().unwrap());
        assert_eq!(ours, theirs);
        let found = engine
            .lazy_map((Stencil(&engine.lazy(row), Edge::Nearest), &x), |row, u| row.at([-1]) + u);
        assert_eq!(found.slice(s![.., .., 5..]).eval().unwrap(), stretched.slice(s![.., .., 5..]));
    }
}

#[test]
fn minimum_and_maximum_keep_nan() {
    let engine = common::engine();
    let (a, b) = (array![1.0, f32::NAN, 5.0, -2.0], array![3.0, 0.0, f32::NAN, -7.0]);
    let a = engine.lazy(&a);
    let (least, most, positive) =
        engine.eval((&a.minimum(&b), &a.maximum(&b), &a.maximum(0.0))).unwrap();
    assert_eq!(least.to_string(), "[1, NaN, NaN, -7]");
    assert_eq!(most.to_string(), "[3, NaN, NaN, -2]");
    assert_eq!(positive.to_string(), "[1, NaN, 5, 0]");
}
