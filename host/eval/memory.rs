//! Gives a box of an array memory: on the device, on the host or in a file.

use crate::backend::Address;
use crate::fuse::{PlannedArray, Storage};
use crate::graph::{Bounds, zeroed_memory};
use crate::job::Operand;
use crate::runtime::memory::layout::row_major_strides;
use crate::runtime::memory::region::{Access, Region};
use crate::{Result, files};
use std::sync::Arc;

pub(super) use crate::schedule::dense;

/// Without a budget, an evaluation may hold this much more than planned, so that it need not wait for
/// the device before it can allocate.
pub(super) const SLACK: usize = 256 << 20;

/// The operand for an array that exists before the evaluation starts, which any but a temporary does.
pub(super) fn stored(array: &PlannedArray, targets: &[Operand]) -> Result<Option<Operand>> {
    Ok(match array.storage {
        Storage::Source(_) => array.parts().next().cloned(),
        Storage::Nowhere => Some(Operand { strides: vec![1], ..Operand::indices(&array.shape)? }),
        Storage::Temporary | Storage::Spilled => None,
        Storage::Result { number, .. } if targets[number].shape[..] == array.shape[..] => {
            Some(targets[number].clone())
        }
        // The fuser gives a result another shape only if its target is dense.
        Storage::Result { number, .. } => Some(Operand {
            shape: array.shape.to_vec(),
            strides: row_major_strides(&array.shape, array.dtype.size()),
            ..targets[number].clone()
        }),
    })
}

/// The operand for an array of which `memory` holds the box `bounds`. The operand keeps the memory.
pub(super) fn on_device(array: &PlannedArray, bounds: &Bounds, memory: Region) -> Operand {
    let memory: Arc<Region> = Arc::new(memory);
    held_in(&memory, dense(array, bounds, memory.address))
}

/// The operand, marked as one that lies in the device's `memory`.
pub(super) fn held_in(memory: &Arc<Region>, operand: Operand) -> Operand {
    Operand { on_device: Some(Access::whole(memory, false)), ..operand }
}

/// The operand for an array of which new host memory holds the box `bounds`, and that memory.
pub(super) fn on_host(array: &PlannedArray, bounds: &Bounds) -> Result<(Operand, Vec<u128>)> {
    let mut memory: Vec<u128> = zeroed_memory(array.bytes(bounds))?;
    Ok((dense(array, bounds, memory.as_mut_ptr() as Address), memory))
}

/// The operand for an array of which a nameless file holds the box `bounds`. The file goes when the
/// operand does.
pub(super) fn in_temporary_file(array: &PlannedArray, bounds: &Bounds) -> Result<Operand> {
    Ok(Operand { store: Some(files::temporary(array.bytes(bounds))?), ..dense(array, bounds, 0) })
}
