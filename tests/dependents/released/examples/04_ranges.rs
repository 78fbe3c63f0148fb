//! Lesson 4: `add` on eight streams, over ranges of one array that is already on the device.
//!
//! Every launch gets the whole arrays and a `start..stop`. The library tracks which elements each
//! operation touches, so disjoint ranges do not wait for each other. Each range starts its way
//! back as soon as it is done, while the later ones still compute.

mod lesson;

use lesson::Lab;
use ndstream::ndarray::Axis;
use ndstream::timeline::Stage;
use ndstream::{DeviceArray, LaunchOptions, kernels};

const STREAMS: usize = 8;

fn main() -> lesson::Result {
    let lab = Lab::open()?;
    let (input, mut output) = (lab.input()?, lab.output()?);
    let mut a = DeviceArray::from_array(&lab.device, &input)?;
    let (streams, range_len) = (lab.streams(STREAMS)?, lab.len.div_ceil(STREAMS));

    let targets = output.axis_chunks_iter_mut(Axis(0), range_len);
    let ((), timeline) = lab.device.recorded_scope(|scope| {
        for (number, (stream, target)) in streams.iter().zip(targets).enumerate() {
            let start = number * range_len;
            let stop = start + target.len();
            let range = LaunchOptions::new().range(start..stop);
            scope
                .on(stream)
                .launch_with(kernels::add(), range, (&mut a, &lab.ones, lab.iter))?
                .download(a.slice(start..stop)?, target)?;
        }
        Ok(())
    })?;

    lesson::check(&output, |a| a + lab.iter as f32);
    for stream in 0..STREAMS {
        lesson::assert_ran(&timeline, stream, &[Stage::Kernel, Stage::Download]);
    }
    lesson::show(&timeline, "04_ranges", "Eight ranges of one resident array")
}

// Exercise: multiply `lab.iter` by 4, in the launch and in the check, and then divide it by 4.
// Which stage is the limit each time? How many additions are free, hidden behind the downloads?
