//! Decoded chunks that requests have taken only a part of. Their neighbours will want the rest.

use crate::sync::lock;
use rustc_hash::FxHashMap;
use std::collections::VecDeque;
use std::sync::{Arc, Mutex};

/// It holds no more than this, or than one chunk.
const MOST_BYTES: usize = 1 << 30;
/// It holds the chunks of two requests, and so many more for the threads that are at other places.
const SPARE: usize = 16;

/// The first thread to lock it decodes the chunk.
pub(super) type Entry = Arc<Mutex<Option<Arc<Vec<u8>>>>>;

pub(super) struct Cache {
    most: usize,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    entries: FxHashMap<Vec<usize>, Entry>,
    oldest_first: VecDeque<Vec<usize>>,
    /// The most chunks that one request has needed.
    widest: usize,
}

impl Cache {
    pub fn new(chunk_bytes: usize) -> Self {
        Self { most: (MOST_BYTES / chunk_bytes).max(1), state: Mutex::default() }
    }

    /// The entry for a chunk, which is one of `needed` in its request.
    pub fn entry(&self, chunk: &[usize], needed: usize) -> Entry {
        let State { entries, oldest_first, widest } = &mut *lock(&self.state);
        if let Some(entry) = entries.get(chunk) {
            return Arc::clone(entry);
        }
        *widest = needed.max(*widest);
        if oldest_first.len() >= self.most.min(2 * *widest + SPARE) {
            oldest_first.pop_front().map(|oldest| entries.remove(&oldest));
        }
        oldest_first.push_back(chunk.into());
        Arc::clone(entries.entry(chunk.into()).or_default())
    }
}
