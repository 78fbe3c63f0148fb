//! Lesson 3: four streams with a slice each.
//!
//! `chunks_mut` cuts one device array into slices that the compiler knows to be disjoint, so the
//! streams have nothing to wait for but the engines. There is one for each direction of the link:
//! more streams do not copy faster, they only keep the engines from idling.

mod lesson;

use lesson::Lab;
use ndstream::ndarray::Axis;
use ndstream::{DeviceArray, kernels};

const STREAMS: usize = 4;

fn main() -> lesson::Result {
    let lab = Lab::open()?;
    let (input, mut output) = (lab.input()?, lab.output()?);
    let mut x = DeviceArray::zeros(&lab.device, lab.len)?;
    let (streams, slice_len) = (lab.streams(STREAMS)?, lab.len.div_ceil(STREAMS));

    let sources = input.axis_chunks_iter(Axis(0), slice_len);
    let targets = output.axis_chunks_iter_mut(Axis(0), slice_len);
    let slices = x.chunks_mut(slice_len)?;
    let ((), timeline) = lab.device.recorded_scope(|scope| {
        for (((stream, mut slice), source), target) in
            streams.iter().zip(slices).zip(sources).zip(targets)
        {
            let ones = lab.ones.slice(..slice.len())?;
            scope
                .on(stream)
                .upload(source, &mut slice)?
                .launch(kernels::add(), (&mut slice, ones, lab.iter))?
                .download(&slice, target)?;
        }
        Ok(())
    })?;

    lesson::check(&output, |x| x + lab.iter as f32);
    (0..STREAMS).for_each(|stream| lesson::assert_ran(&timeline, stream, &lesson::ROUND_TRIP));
    lesson::show(&timeline, "03_four_streams", "Four streams, a slice each")
}

// Exercise: nothing overlaps the first upload or the last download. With n slices and three equal
// stages, the gain is 3n / (n + 2). Try 8, 16 and 256 streams. Where does the formula stop holding?
