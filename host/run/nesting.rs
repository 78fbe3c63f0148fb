//! Tells whether a job was started from inside another, by a hook or a progress report.
//! Such a job must not wait for memory, since the job around it may be what holds that.

use std::cell::RefCell;

thread_local! {
    /// The addresses of the executors whose chunks this thread is feeding.
    static INSIDE: RefCell<Vec<usize>> = const { RefCell::new(Vec::new()) };
}

/// Marks this thread while it lives.
pub(super) struct Inside(());

impl Inside {
    pub fn enter(executor: usize) -> Self {
        // A job may run in the destructor of another thread-local, when this one has gone.
        let _ = INSIDE.try_with(|inside| inside.borrow_mut().push(executor));
        Self(())
    }

    pub fn any() -> bool {
        INSIDE.try_with(|inside| !inside.borrow().is_empty()).unwrap_or(false)
    }

    pub fn is(executor: usize) -> bool {
        INSIDE.try_with(|inside| inside.borrow().contains(&executor)).unwrap_or(false)
    }
}

impl Drop for Inside {
    fn drop(&mut self) {
        let _ = INSIDE.try_with(|inside| inside.borrow_mut().pop());
    }
}
