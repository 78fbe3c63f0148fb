//! The work that a stream can take.

use super::{Address, FunctionId, HostFunction, pinned_ranges};
use crate::{Error, Result};
use std::mem::MaybeUninit;

#[derive(Clone)]
#[allow(clippy::large_enum_variant, reason = "a box would cost an allocation for each launch")]
pub(crate) enum Command {
    Copy(Transfer),
    Set {
        to: Address,
        byte: u8,
        bytes: usize,
    },
    Launch(Launch),
    /// Only in graphs, whose owner keeps the function alive.
    Host(HostFunction),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Direction {
    Up,
    Down,
    Within,
}

/// A copy of `rows` runs of `width` bytes.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Transfer {
    pub direction: Direction,
    pub from: Address,
    pub to: Address,
    pub width: usize,
    pub rows: usize,
    pub from_pitch: usize,
    pub to_pitch: usize,
}

impl Transfer {
    pub fn flat(direction: Direction, from: Address, to: Address, bytes: usize) -> Self {
        Self { direction, from, to, width: bytes, rows: 1, from_pitch: bytes, to_pitch: bytes }
    }

    pub fn bytes(&self) -> usize {
        self.width * self.rows
    }

    /// Whether the host's end is ordinary memory.
    pub fn is_pageable(&self) -> bool {
        let host = match self.direction {
            Direction::Up => self.from,
            Direction::Down => self.to,
            Direction::Within => return false,
        };
        pinned_ranges::find(host..host + self.width).is_none()
    }
}

#[derive(Clone)]
pub(crate) struct Launch {
    pub function: FunctionId,
    pub grid: [u32; 3],
    pub block: [u32; 3],
    pub shared_bytes: u32,
    pub parameters: Parameters,
}

impl Launch {
    /// Threads in a block, unless a kernel asks for another number. It fills any multiprocessor.
    pub const BLOCK: u32 = 256;

    /// A line of blocks with a thread for each of `threads`.
    pub fn line(function: FunctionId, threads: usize, block: u32, parameters: Parameters) -> Self {
        let grid = [Self::blocks_for(threads, block), 1, 1];
        Self { function, grid, block: [block, 1, 1], shared_bytes: 0, parameters }
    }

    /// As far as a grid goes. Kernels loop over what lies beyond.
    pub fn blocks_for(threads: usize, block: u32) -> u32 {
        threads.div_ceil(block as usize).clamp(1, i32::MAX as usize) as u32
    }
}

const MAX_PARAMETERS: usize = 26;
const MAX_PARAMETER_BYTES: usize = 512;

/// A kernel's arguments. They are stored inline, so that a launch allocates nothing.
#[derive(Clone)]
#[repr(C, align(16))]
pub(crate) struct Parameters {
    bytes: [MaybeUninit<u8>; MAX_PARAMETER_BYTES],
    /// Where each value starts, and its size.
    values: [(u16, u16); MAX_PARAMETERS],
    count: usize,
    /// Holds a lone value that is too long for `bytes`.
    long: Option<Box<[u64]>>,
}

impl Parameters {
    #[inline]
    pub fn new() -> Self {
        Self {
            bytes: [MaybeUninit::uninit(); MAX_PARAMETER_BYTES],
            values: [(0, 0); MAX_PARAMETERS],
            count: 0,
            long: None,
        }
    }

    pub fn of<T: Copy>(value: T) -> Result<Self> {
        let mut parameters = Self::new();
        parameters.push(value)?;
        Ok(parameters)
    }

    /// One value, an array of these words.
    pub fn of_words(words: &[u64]) -> Self {
        let mut parameters = Self { count: 1, ..Self::new() };
        parameters.values[0].1 = size_of_val(words) as u16;
        if size_of_val(words) <= MAX_PARAMETER_BYTES {
            parameters.set_start(0, words);
        } else {
            parameters.long = Some(words.into());
        }
        parameters
    }

    /// Appends a value, and returns its position.
    #[inline]
    pub fn push<T: Copy>(&mut self, value: T) -> Result<usize> {
        let used =
            self.values[..self.count].last().map_or(0, |&(start, size)| usize::from(start + size));
        let start = used.next_multiple_of(align_of::<T>().min(16));
        let size = size_of::<T>();
        if size == 0 || start + size > MAX_PARAMETER_BYTES || self.count == MAX_PARAMETERS {
            let problem = "values must not be empty, and must fit in 512 bytes together: pass large ones as arrays";
            return Err(Error::invalid("kernel arguments", problem));
        }
        self.values[self.count] = (start as u16, size as u16);
        self.count += 1;
        self.set(self.count - 1, value);
        Ok(self.count - 1)
    }

    /// Replaces a value by one of the same size.
    #[inline]
    pub fn set<T: Copy>(&mut self, position: usize, value: T) {
        let (start, size) = self.values[position];
        let room = &mut self.bytes[start.into()..][..size.into()];
        assert_eq!(room.len(), size_of::<T>(), "a parameter keeps its size");
        // SAFETY: the room has the value's size, and may hold padding.
        unsafe { room.as_mut_ptr().cast::<T>().write_unaligned(value) };
    }

    /// Replaces the first words of a value.
    pub fn set_start(&mut self, position: usize, words: &[u64]) {
        let (start, size) = self.values[position];
        let bytes: &[u8] = bytemuck::cast_slice(words);
        let room = &mut self.bytes[start.into()..][..size.into()][..bytes.len()];
        room.iter_mut().zip(bytes).for_each(|(room, &byte)| *room = MaybeUninit::new(byte));
    }

    pub fn sizes(&self) -> impl Iterator<Item = usize> {
        self.values[..self.count].iter().map(|&(_, size)| size.into())
    }

    /// A pointer to each value, as `cuLaunchKernel` takes them.
    #[inline]
    pub fn pointers(&self) -> [*const u8; MAX_PARAMETERS] {
        let bytes: *const u8 =
            self.long.as_ref().map_or(self.bytes.as_ptr().cast(), |words| words.as_ptr().cast());
        let mut pointers = [bytes; MAX_PARAMETERS];
        for (pointer, &(start, _)) in pointers.iter_mut().zip(&self.values[..self.count]) {
            *pointer = bytes.wrapping_add(start.into());
        }
        pointers
    }
}
