//! The disorder that a seed brings to the CPU device, so that a missing wait shows.

use std::time::Duration;

/// Seeded delays and orders. Each stream has a pace of its own, so that some run far ahead of others.
pub(super) struct Chaos {
    state: u64,
    longest_pause: usize,
}

impl Chaos {
    pub fn new(seed: u64, stream: usize) -> Self {
        let mut chaos = Self { state: seed.rotate_left(32) ^ stream as u64, longest_pause: 0 };
        chaos.longest_pause = [1, 1, 100, 1000][chaos.below(4)];
        chaos
    }

    /// SplitMix64.
    pub fn below(&mut self, limit: usize) -> usize {
        self.state = self.state.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.state ^ self.state >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ mixed >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
        ((mixed ^ mixed >> 31) % limit as u64) as usize
    }

    pub fn shuffle<T>(&mut self, items: &mut [T]) {
        for last in 1..items.len() {
            items.swap(last, self.below(last + 1));
        }
    }

    pub fn dawdle(&mut self) {
        match self.below(self.longest_pause) {
            0 => std::thread::yield_now(),
            microseconds => std::thread::sleep(Duration::from_micros(microseconds as u64)),
        }
    }
}
