//! Awaiting streams and events.

use crate::harness::*;
use ndstream::{DeviceArray, kernels};
use std::pin::Pin;
use std::sync::{Arc, mpsc};
use std::task::{Context, Poll, Wake, Waker};

#[test]
fn an_await_ends_after_the_work_on_any_thread() {
    everywhere(|device| {
        let (stream, event, calls) = (device.stream()?, device.event()?, Counter::default());
        let work = || {
            delay(&stream)?;
            stream.callback(calls.callback(&Counter::default()))
        };
        pollster::block_on(async {
            work()?.await?;
            assert_eq!(calls.get(), 1);
            work()?.record(&event)?;
            (&event).await
        })?;
        assert_eq!(calls.get(), 2);

        let finished = work()?.finished();
        drop(stream);
        std::thread::spawn(|| pollster::block_on(finished)).join().unwrap()?;
        assert_eq!(calls.get(), 3);
        Ok(())
    });
}

struct Bell(mpsc::Sender<()>);

impl Wake for Bell {
    fn wake(self: Arc<Self>) {
        self.0.send(()).ok();
    }
}

#[test]
fn only_the_latest_waker_is_woken_once_and_only_when_the_work_is_done() {
    isolated(|device| {
        let (stream, event) = (device.stream()?, device.event()?);
        for awaits_event in [false, true] {
            let gate = Gate::on(&stream)?;
            stream.record(&event)?;
            let mut future = if awaits_event { event.finished() } else { stream.finished() };
            let mut bells = Vec::new();
            for _ in 0..2 {
                let (bell, rung) = mpsc::channel();
                let waker = Waker::from(Arc::new(Bell(bell)));
                if let Poll::Ready(early) =
                    Pin::new(&mut future).poll(&mut Context::from_waker(&waker))
                {
                    return Err(early.expect_err("the gate is shut"));
                }
                assert!(rung.try_recv().is_err());
                bells.push(rung);
            }
            drop(gate);
            assert_eq!(bells.iter().map(|rung| rung.iter().count()).collect::<Vec<_>>(), [0, 1]);
            pollster::block_on(future)?;
        }
        Ok(())
    });
}

#[test]
fn a_future_that_is_polled_once_then_dropped_or_forgotten_corrupts_nothing() {
    everywhere(|device| {
        let stream = device.stream()?;
        for abandon in [drop, std::mem::forget] {
            let values = random(LEN);
            let (source, target) = (shared(device, &values)?, shared(device, &[POISON; LEN])?);
            let mut x: DeviceArray<i32> = stream.allocate(LEN)?;
            delay(&stream)?;
            stream.upload(&source, &mut x)?;
            stream.launch(kernels::process_in_place(), (&mut x, 3, 1))?.download(&x, &target)?;
            let mut finished = stream.finished();
            let polled = Pin::new(&mut finished).poll(&mut Context::from_waker(Waker::noop()));
            let _ = polled?;
            abandon(finished);
            drop((x, source));
            assert_eq!(contents(&poisoned(device)?)?, [POISON; LEN]);
            assert_eq!(target.read()?.to_vec(), processed(&values, 3, 1));
        }
        Ok(())
    });
}
