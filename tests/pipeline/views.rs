//! Shaped views of device arrays, against ndarray's own.

use crate::common;
use ndarray::{Array, Array2, ArrayD, Axis, IxDyn, SliceInfoElem, array, s};
use ndstream::{DeviceArray, Error, kernels};

fn any_slice(rng: &mut fastrand::Rng, shape: &[usize]) -> Vec<SliceInfoElem> {
    let mut elements = Vec::new();
    for &len in shape {
        let len = len as isize;
        elements.push(match rng.u8(..6) {
            0 if len > 0 => SliceInfoElem::Index(rng.isize(-len..len)),
            1 => SliceInfoElem::Slice {
                start: rng.isize(-len..=len),
                end: Some(rng.isize(-len..=len)),
                step: 1,
            },
            _ => SliceInfoElem::Slice {
                start: rng.isize(0..=len / 3),
                end: None,
                step: [1, 1, -1, 2, -3][rng.usize(..5)],
            },
        });
        elements.extend((rng.u8(..8) == 0).then_some(SliceInfoElem::NewAxis));
    }
    elements
}

#[test]
fn chains_of_views_pick_what_ndarray_picks() {
    let (engine, mut rng) = (common::engine(), fastrand::Rng::with_seed(9));
    let mut reshaped = 0;
    for _ in 0..80 {
        let shape: Vec<usize> = (0..rng.usize(..5)).map(|_| rng.usize(1..9)).collect();
        let mut host = ArrayD::from_shape_simple_fn(shape, || rng.i32(..));
        let mut on_device = DeviceArray::from_array(engine.device(), &host).unwrap();
        let copy = on_device.try_clone().unwrap();
        let original = host.clone();

        let slice = any_slice(&mut rng, host.shape());
        let (ours, theirs) =
            (on_device.view_mut().slice(&slice[..]).unwrap(), host.slice_mut(&slice[..]));
        let mut order: Vec<usize> = (0..theirs.ndim()).collect();
        rng.shuffle(&mut order);
        let axis = Axis(rng.usize(..=order.len()));
        let mut ours = ours.permuted_axes(&order[..]).unwrap().insert_axis(axis).unwrap().t();
        let mut theirs = theirs.permuted_axes(&order[..]).insert_axis(axis).reversed_axes();
        assert_eq!(ours.view().to_array().unwrap(), theirs);

        let wider = [&[2], theirs.shape()].concat();
        let stretched = ours.view().broadcast(&wider[..]).unwrap().to_owned().unwrap();
        assert_eq!(stretched.to_array().unwrap(), theirs.broadcast(wider).unwrap());

        let first = (1..9).rfind(|factor| theirs.len() % factor == 0).unwrap();
        let other = IxDyn(&[first, 1, theirs.len() / first]);
        let expected = theirs.to_shape(other.clone()).unwrap();
        match ours.view().reshape(other) {
            Ok(view) => {
                reshaped +=
                    usize::from(view.to_array().map(|found| assert_eq!(found, expected)).is_ok())
            }
            Err(error) => {
                assert!(!expected.is_view() && error.to_string().contains("to_owned"), "{error}")
            }
        }

        engine.process_in_place(&mut ours, 3, 1).unwrap();
        theirs.mapv_inplace(|x| x.wrapping_mul(3).wrapping_add(1));
        assert_eq!((on_device.to_array().unwrap(), copy.to_array().unwrap()), (host, original));
    }
    assert!((30..75).contains(&reshaped), "{reshaped}");
}

#[test]
fn every_kind_of_job_takes_views() {
    let (engine, x) = (common::engine(), Array::from_shape_fn((6, 6), |(i, j)| (7 * i + j) as f32));
    let on_device = DeviceArray::from_array(engine.device(), &x).unwrap();
    let mut out = DeviceArray::<f32, _>::zeros(engine.device(), (6, 12)).unwrap();
    let mut expected = Array2::zeros((6, 12));
    let (odd, column) = (s![.., 1..;2], on_device.view().slice(s![.., 2]).unwrap());

    let inputs = (on_device.t(), column.insert_axis(Axis(1)).unwrap());
    engine.map_into(inputs, out.view_mut().slice(odd).unwrap(), |t, column| t - column).unwrap();
    expected.slice_mut(odd).assign(&(&x.t() - &x.slice(s![.., 2..3])));
    engine.add(out.view_mut().t(), &column, 1).unwrap();
    expected += &x.slice(s![.., 2..3]);
    let arrays = (out.view_mut().slice(s![..;-1, ..6]).unwrap(), on_device.t());
    engine
        .for_each_chunk(arrays, |chunk, (a, b)| {
            chunk.stream().launch(kernels::add(), (a, b, 1)).map(drop)
        })
        .unwrap();
    expected.slice_mut(s![..;-1, ..6]).scaled_add(1.0, &x.t());

    let (row, last) = (
        on_device.view().reshape((3, 12)).unwrap().slice(s![1, ..]).unwrap(),
        out.view_mut().slice(s![-1, ..]).unwrap(),
    );
    engine
        .device()
        .stream()
        .unwrap()
        .copy(row.as_slice().unwrap(), last.into_slice().unwrap())
        .unwrap();
    expected.row_mut(5).assign(&x.slice(s![2..4, ..]).flatten());
    assert_eq!(out.to_array().unwrap(), expected);
    assert_eq!(
        engine.reduce(out.t(), |x| x).sum_axis(Axis(0)).unwrap(),
        expected.sum_axis(Axis(1))
    );
    assert_eq!(engine.dot(&column, &column).unwrap(), x.column(2).dot(&x.column(2)));
}

#[test]
fn a_view_that_cannot_be_is_an_error() {
    let array =
        DeviceArray::from_array(&common::device(), &array![[1, 2, 3], [4, 5, 6]].into_dyn())
            .unwrap();
    let view = array.view();
    let stuck = [SliceInfoElem::Slice { start: 0, end: None, step: 0 }, SliceInfoElem::Index(0)];
    let refusals = [
        view.slice(s![2, ..]).map(drop),
        view.slice(s![.., -4..]).map(drop),
        view.slice(s![.., ..4]).map(drop),
        view.slice(s![..]).map(drop),
        view.slice(&stuck[..]).map(drop),
        view.permuted_axes(vec![0, 0]).map(drop),
        view.insert_axis(Axis(3)).map(drop),
        view.broadcast((usize::MAX, 2, 3)).map(drop),
    ];
    assert!(
        refusals.iter().all(|refusal| matches!(refusal, Err(Error::Invalid { .. }))),
        "{refusals:?}"
    );
    let shapes = [
        view.broadcast((2, 6)).map(drop),
        view.reshape(5).map(drop),
        view.t().reshape(6).map(drop),
    ];
    assert!(shapes.iter().all(|refusal| matches!(refusal, Err(Error::ShapeMismatch { .. }))));
    assert!(matches!(view.t().as_slice(), Err(Error::NotContiguous)));
}
