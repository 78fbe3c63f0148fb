//! Host closures in stream order.
//!
//! A callback may not call the driver. Types cannot enforce that, so a thread-local flag turns
//! such calls into errors, and `Device::release` moves destructors to another thread.

use super::clock::Clock;
use crate::sync::lock;
use crate::{Error, Result};
use std::any::Any;
use std::cell::Cell;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::{Arc, Mutex};

thread_local! {
    static INSIDE: Cell<bool> = const { Cell::new(false) };
}

#[inline]
pub(crate) fn refuse_inside() -> Result<()> {
    if INSIDE.get() { Err(Error::InCallback) } else { Ok(()) }
}

pub(crate) type Payload = Box<dyn Any + Send>;

/// The panics of a device's callbacks, each kept for a thread that waits on its stream.
#[derive(Default)]
pub(crate) struct Panics(Mutex<Vec<(Arc<Clock>, Payload)>>);

impl Panics {
    /// Runs `callback` with the driver closed to it. `stream` says whose panic it would be.
    pub fn guard(&self, stream: impl FnOnce() -> Arc<Clock>, callback: impl FnOnce()) {
        let outer = INSIDE.replace(true);
        if let Err(payload) = catch_unwind(AssertUnwindSafe(callback)) {
            lock(&self.0).push((stream(), payload));
        }
        INSIDE.set(outer);
    }

    /// The oldest panic of one stream, or of any.
    pub fn take(&self, stream: Option<&Arc<Clock>>) -> Option<Payload> {
        let mut panics = lock(&self.0);
        let position = panics
            .iter()
            .position(|(clock, _)| stream.is_none_or(|stream| Arc::ptr_eq(clock, stream)))?;
        Some(panics.remove(position).1)
    }

    pub fn resume(&self, stream: Option<&Arc<Clock>>) {
        // A second panic, in a destructor that waits, would abort.
        if let Some(payload) = (!std::thread::panicking()).then(|| self.take(stream)).flatten() {
            resume_unwind(payload);
        }
    }
}

/// A graph's callback. It is dropped among the driver's objects, where a panic must not unwind.
pub(crate) struct Repeated<F>(Mutex<Option<F>>);

impl<F: FnMut()> Repeated<F> {
    pub fn new(callback: F) -> Self {
        Self(Mutex::new(Some(callback)))
    }

    /// Two executables of one graph may replay at once, and take turns here.
    pub fn run(&self) {
        lock(&self.0).iter_mut().for_each(|callback| callback());
    }
}

impl<F> Drop for Repeated<F> {
    fn drop(&mut self) {
        let callback = lock(&self.0).take();
        // The panic hook has reported it.
        let _ = catch_unwind(AssertUnwindSafe(|| drop(callback)));
    }
}

type Closure<'a> = Box<dyn FnOnce(Result<()>) + Send + 'a>;

/// A callback that has been enqueued. It runs once: for the driver, or for a wait that failed.
pub(crate) struct Pending {
    closure: Mutex<Option<Closure<'static>>>,
    panics: Arc<Panics>,
    stream: Arc<Clock>,
}

impl Pending {
    /// # Safety
    /// Before `'a` ends, the callback's stream must be drained, or the callback cancelled.
    pub unsafe fn new<'a>(
        closure: Closure<'a>,
        panics: &Arc<Panics>,
        stream: &Arc<Clock>,
    ) -> Arc<Self> {
        // SAFETY: only the lifetime changes, and by the caller's promise the closure is gone in time.
        let closure = unsafe { std::mem::transmute::<Closure<'a>, Closure<'static>>(closure) };
        Arc::new(Self {
            closure: Mutex::new(Some(closure)),
            panics: Arc::clone(panics),
            stream: Arc::clone(stream),
        })
    }

    pub fn cancel(&self) {
        let _closure = lock(&self.closure).take();
    }

    /// The lock is held throughout, so a second caller returns only when the first has finished.
    pub fn run(&self, status: Result<()>) {
        let mut closure = lock(&self.closure);
        if let Some(closure) = closure.take() {
            self.panics.guard(|| Arc::clone(&self.stream), || closure(status));
        }
    }
}
