//! The maps that nearly every value has, shared among those values.
//!
//! A GPU waits while the host builds a graph. Most values are the whole of their node, or a number that is repeated over
//! a shape, and a program has few shapes. So each thread keeps the latest such maps, and a value only points to one.

use super::index_map::IndexMap;
use std::cell::RefCell;
use std::sync::Arc;

/// Each shape of a program takes up to two of the places.
const CAPACITY: usize = 8;

thread_local! {
    /// The most recently made map comes last.
    static RECENT: RefCell<Vec<Arc<IndexMap>>> = const { RefCell::new(Vec::new()) };
}

/// The same map as [`IndexMap::leading`] gives.
pub(super) fn leading(shape: &[usize], rank: usize) -> Arc<IndexMap> {
    let make = || Arc::new(IndexMap::leading(shape, rank));
    let find_or_add = |recent: &RefCell<Vec<Arc<IndexMap>>>| {
        let recent: &mut Vec<Arc<IndexMap>> = &mut recent.borrow_mut();
        let is_wanted = |map: &&Arc<IndexMap>| map.offsets.len() == rank && map.has_shape(shape);
        if let Some(known) = recent.iter().rev().find(is_wanted) {
            return Arc::clone(known);
        }
        let new: Arc<IndexMap> = make();
        recent.drain(..recent.len().saturating_sub(CAPACITY - 1));
        recent.push(Arc::clone(&new));
        new
    };
    // A graph may be built in the destructor of another thread-local, when `RECENT` has gone.
    RECENT.try_with(find_or_add).unwrap_or_else(|_| make())
}

/// The same map as [`IndexMap::identity`] gives.
pub(super) fn identity(shape: &[usize]) -> Arc<IndexMap> {
    leading(shape, shape.len())
}
