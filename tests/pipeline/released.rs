//! PTX that the first release's toolchain built must load and run as it did.

use crate::common;
use ndstream::Pipeline;
use ndstream::ndarray::{Array2, Zip};
use released_kernels::{DIFFUSE, MANDELBROT, mandelbrot};

#[test]
fn kernels_from_the_first_release_give_their_functions_answers() {
    let mut pipeline = Pipeline::new(&common::device()).unwrap();
    let random = || Array2::from_shape_simple_fn((61, 37), || 3.0 * fastrand::f32() - 2.0);
    let (re, im, mut steps) = (random(), random(), Array2::from_elem((61, 37), u32::MAX));
    pipeline.run(MANDELBROT, (&re, &im, 50, &mut steps)).unwrap();
    assert_eq!(steps, Zip::from(&re).and(&im).map_collect(|re, im| mandelbrot(re, im, 50)));

    let mut next = Array2::from_elem(re.dim(), f32::NAN);
    pipeline.run(DIFFUSE, (&re, 0.2, &mut next)).unwrap();
    let around = re[[4, 9]] + re[[6, 9]] + re[[5, 8]] + re[[5, 10]];
    assert_eq!(next[[5, 9]], re[[5, 9]] + 0.2 * (around - 4.0 * re[[5, 9]]));
}
