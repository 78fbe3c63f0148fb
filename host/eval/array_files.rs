//! Finds the file of each array in a schedule, before any of it has run.

use super::memory;
use crate::fuse::{ArrayId, PlannedArray, Storage};
use crate::job::Operand;
use crate::schedule::Schedule;
use rustc_hash::FxHashMap;

/// The layouts of the arrays that lie in files. A spilled array's file does not exist yet, so its operand has no store.
pub(super) struct ArrayFiles {
    sources: FxHashMap<ArrayId, Operand>,
    written: FxHashMap<ArrayId, Operand>,
}

impl ArrayFiles {
    pub fn new(schedule: &Schedule, targets: &[Operand]) -> Self {
        let arrays = || schedule.arrays.iter().enumerate();
        let source =
            |(id, array): (ArrayId, &PlannedArray)| Some((id, array.source_file()?.clone()));
        let result = |(id, array): (ArrayId, &PlannedArray)| match array.storage {
            Storage::Result { number, is_in_file: true, .. } => {
                Some((id, targets.get(number)?.clone()))
            }
            _ => None,
        };
        let spilled = (schedule.spilled.iter())
            .map(|(id, bounds)| (*id, memory::dense(&schedule.arrays[*id], bounds, 0)));
        Self {
            sources: arrays().filter_map(source).collect(),
            written: arrays().filter_map(result).chain(spilled).collect(),
        }
    }

    /// Returns the file of a source, a result or a spilled array.
    pub fn of(&self, array: ArrayId) -> Option<&Operand> {
        self.sources.get(&array).or(self.written(array))
    }

    /// Returns the array's file if the schedule writes that.
    pub fn written(&self, array: ArrayId) -> Option<&Operand> {
        self.written.get(&array)
    }
}
