//! Which nodes of a capture use each allocation. A new node is compared only with those that it does
//! not follow, so a capture's time does not grow with the square of its nodes.

use crate::runtime::memory::region::{Access, Region};
use rustc_hash::FxHashMap;
use std::sync::Arc;

/// The nodes keep their allocations alive, so no address is used twice.
#[derive(Default)]
pub(super) struct Users(FxHashMap<*const Region, FxHashMap<usize, InBranch>>);

/// The nodes of one branch that read an allocation, and those that write it, in order.
type InBranch = [Vec<usize>; 2];

impl Users {
    pub fn add(&mut self, index: usize, branch: usize, accesses: &[Access]) {
        for access in accesses {
            let branches = self.0.entry(Arc::as_ptr(&access.region)).or_default();
            branches.entry(branch).or_default()[usize::from(access.writes)].push(index);
        }
    }

    /// The nodes that could race with one that has these accesses, and follows the nodes in `past`.
    pub fn rivals<'a>(
        &'a self,
        accesses: &'a [Access],
        past: &'a [usize],
    ) -> impl Iterator<Item = usize> {
        accesses.iter().flat_map(move |access| {
            let branches = self.0.get(&Arc::as_ptr(&access.region)).into_iter().flatten();
            branches.flat_map(move |(&branch, users)| {
                let followed = past.get(branch).copied().unwrap_or(0);
                // A reader races only with writers.
                let users = users[usize::from(!access.writes)..].iter();
                users.flat_map(move |own| {
                    own.iter().rev().copied().take_while(move |&index| index >= followed)
                })
            })
        })
    }
}
