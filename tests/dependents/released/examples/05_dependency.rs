//! Lesson 5: one stream waits for another.
//!
//! The consumer needs an array that the producer computes. The producer records an event, and the
//! consumer waits for it. It is the stream that waits, not the host, and only the work behind the
//! wait is held up.

mod lesson;

use lesson::Lab;
use ndstream::timeline::Stage;
use ndstream::{DeviceArray, EventOptions, kernels};

fn main() -> lesson::Result {
    let lab = Lab::open()?;
    let (input, mut a_out, mut b_out) = (lab.input()?, lab.output()?, lab.output()?);
    let mut a = DeviceArray::zeros(&lab.device, lab.len)?;
    let mut b = DeviceArray::zeros(&lab.device, lab.len)?;
    // An event that only orders work is cheaper without a time stamp.
    let a_is_ready = lab.device.event_with(EventOptions::new().untimed())?;

    let ((), timeline) = lab.device.recorded_scope(|scope| {
        let (producer, consumer) = (scope.stream()?, scope.stream()?);
        producer
            .upload(&input, &mut a)?
            .launch(kernels::add(), (&mut a, &lab.ones, 2 * lab.iter))?
            .record(&a_is_ready)?
            .download(&a, &mut a_out)?;
        consumer
            .upload(&input, &mut b)?
            .wait(&a_is_ready)?
            .launch(kernels::add(), (&mut b, &a, 1))?
            .download(&b, &mut b_out)?;
        Ok(())
    })?;

    let added = 2.0 * lab.iter as f32;
    lesson::check(&a_out, |x| x + added);
    lesson::check(&b_out, |x| x + (x + added));
    let kernels = lesson::spans(&timeline, Stage::Kernel);
    assert_eq!((kernels[0].stream, kernels[1].stream), (0, 1));
    lesson::assert_before(kernels[0], kernels[1]);
    lesson::show(&timeline, "05_dependency", "Stream 1's kernel waits for stream 0's")
}

// Exercise: delete the `wait`. In CUDA C that would be a race. Here the results stay right, because
// the library sees that the kernel reads `a`, and adds a wait of its own. Compare the charts: what
// else does the consumer now wait for?
