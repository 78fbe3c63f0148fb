//! The faults of jobs that are waited for together.
//!
//! A *table* is an array that a kernel reads at any index, and a *fault* is where the kernel notes an index that is out
//! of range. The faults lie one after another in pinned memory.

use crate::backend::Address;
use crate::job::Job;
use crate::{Error, Result};
use ndstream_kernels::__private::Fault;

/// The length of each fault's table.
#[derive(Default)]
pub(super) struct Faults(Vec<usize>);

impl Faults {
    /// The most tables that the jobs may have, and the bytes of as many faults.
    pub const MOST: usize = 64;
    pub const BYTES: usize = Self::MOST * size_of::<Fault>();

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn has_room_for(&self, job: &Job<'_>) -> bool {
        self.0.len() + job.ports.len() <= Self::MOST
    }

    /// Adds the fault for a table of this length, and returns its offset in bytes.
    pub fn add(&mut self, len: usize) -> usize {
        self.0.push(len);
        (self.0.len() - 1) * size_of::<Fault>()
    }

    /// # Safety
    /// The [`BYTES`](Self::BYTES) from `first` on must be writable and aligned, and no kernel may use them.
    pub unsafe fn clear(first: Address) {
        for number in 0..Self::MOST {
            // SAFETY: the fault lies within those bytes.
            unsafe { (first as *mut Fault).add(number).write(Fault::default()) };
        }
    }

    /// Reports the first bad index that a kernel has noted.
    ///
    /// # Safety
    /// The faults from `first` on must have been cleared, and the kernels that write them must have ended.
    pub unsafe fn check(&self, first: Address) -> Result<()> {
        for (number, &len) in self.0.iter().enumerate() {
            // SAFETY: the fault is initialised, and no kernel writes it.
            if let Some(index) = unsafe { &*(first as *const Fault).add(number) }.culprit() {
                return Err(Error::BadIndex { index, len });
            }
        }
        Ok(())
    }
}
