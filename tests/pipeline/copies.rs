//! Whole arrays that are large enough for threads, huge pages and a GPU's own copier.

use crate::common;
use ndarray::{Array1, Array2, s};
use ndstream::{CaptureMode, DeviceArray, Engine, PinnedArray, SharedArray, Storable};
use std::fmt::Debug;

fn copies_keep_every_bit<T: Storable + PartialEq + Debug>(mut random: impl FnMut() -> T) {
    let (device, columns) = (common::device(), (9 << 20) / 301 / size_of::<T>());
    let whole = Array2::from_shape_simple_fn((301, columns), &mut random);
    for view in [whole.view(), whole.t(), whole.slice(s![..;-1, ..;2])] {
        let pinned = PinnedArray::from_array(&device, &view).unwrap();
        assert!(pinned.is_standard_layout() && pinned.view() == view);
        for source in [view.view(), pinned.view()] {
            assert!(DeviceArray::from_array(&device, &source).unwrap().to_array().unwrap() == view);
        }
    }
    let there = DeviceArray::from_array(&device, &whole).unwrap();
    let turned = there.view().t().to_array().unwrap();
    assert!(turned.is_standard_layout() && turned == whole.t());
    assert!(there.view().t().to_owned().unwrap().to_array().unwrap() == whole.t());
}

#[test]
fn large_copies_take_any_element_and_layout() {
    let mut rng = fastrand::Rng::with_seed(1);
    copies_keep_every_bit(|| rng.u64(..));
    copies_keep_every_bit(|| [rng.u32(..), rng.u32(..), rng.u32(..)]);
    copies_keep_every_bit(|| [(); 3].map(|()| rng.u16(..)));
}

#[test]
fn a_copy_keeps_the_bits_of_a_nan_and_leaves_the_last_report_alone() {
    let (device, mut rng) = (common::device(), fastrand::Rng::with_seed(2));
    let engine = Engine::new(&device).unwrap();
    engine.process(&Array1::<f32>::ones(3), 2.0, 1.0).unwrap();
    let bits = Array1::from_shape_simple_fn(3 << 19, || 0x7f80_0000 | rng.u32(..));
    let shared = SharedArray::from_array(&device, &bits.mapv(f32::from_bits)).unwrap();
    let there = DeviceArray::from_array(&device, &shared.read().unwrap().slice(s![..;-1])).unwrap();
    assert!(there.to_array().unwrap().mapv(f32::to_bits) == bits.slice(s![..;-1]));
    assert_eq!(engine.last_run().unwrap().elements_by_device, [3]);
}

#[test]
fn a_large_download_waits_for_streams_and_graphs() {
    let device = common::device();
    let (stream, mut x) =
        (device.stream().unwrap(), DeviceArray::<i32>::zeros(&device, 1 << 21).unwrap());
    stream.fill(&mut x, 3).unwrap();
    assert!(x.to_array().unwrap().iter().all(|&x| x == 3));
    let (graph, ()) =
        device.capture(CaptureMode::Relaxed, |capture| capture.fill(&mut x, 5)).unwrap();
    stream.replay(&graph.instantiate().unwrap()).unwrap();
    assert!(x.to_array().unwrap().iter().all(|&x| x == 5));
}

#[test]
fn a_job_in_place_on_untouched_zeros_keeps_what_little_was_written() {
    let mut x = Array1::<i32>::zeros(9 << 20);
    let written = [0, 1023, 1024, x.len() - 1];
    written.into_iter().for_each(|k| x[k] = 4);
    Engine::new(&common::device()).unwrap().process_in_place(x.slice_mut(s![1..]), 2, 1).unwrap();
    assert_eq!(written.map(|k| x[k]), [4, 9, 9, 9]);
    assert_eq!(x.iter().filter(|&&x| x == 1).count(), x.len() - 4);
}
