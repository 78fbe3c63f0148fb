//! Typed kernel launches.
//!
//! The types of the arguments are checked by the compiler, and aliasing by the borrow checker. This
//! module checks lengths and geometry.

use super::device::Device;
use super::element::Element;
use super::region::Accesses;
use super::slice::{DeviceSlice, DeviceSliceMut, resolve};
use super::work::{Label, Work};
use crate::backend::{Launch, Op, Parameters};
use crate::timeline::Stage;
use crate::{Error, Result};
use ndstream_kernels::__private::{Definition, Field, MAX_COOPERATIVE_SHARED_BYTES, Origin};
use ndstream_kernels::Kernel;
use ndstream_kernels::param::{Halo, In, InOut, Len, Out, Slice, SliceMut, Value};
use sealed::{Bind, Binder};
use std::ops::Range;

const MAX_BLOCK_THREADS: u64 = 1024;
const MAX_BLOCK: [u32; 3] = [1024, 1024, 64];
const MAX_GRID: [u32; 3] = [i32::MAX as u32, 65_535, 65_535];
const MAX_SHARED_BYTES: usize = 48 << 10;

/// Settings for [`Stream::launch_with`](crate::Stream::launch_with).
///
/// An `#[elementwise]` kernel gives the same result for any grid and block, which must be
/// one-dimensional. Any other kernel gets, by default, a thread for each element of its first array.
/// A `#[cooperative]` kernel has the block that it declares.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct LaunchOptions {
    range: Option<Range<usize>>,
    grid: Option<[u32; 3]>,
    block: Option<[u32; 3]>,
    shared_bytes: u32,
}

impl LaunchOptions {
    /// All elements, in blocks of 256 threads.
    pub fn new() -> Self {
        Self::default()
    }

    /// Runs an `#[elementwise]` kernel on these elements only. Launches on disjoint ranges of one
    /// array overlap.
    pub fn range(mut self, range: Range<usize>) -> Self {
        self.range = Some(range);
        self
    }

    /// The number of blocks.
    pub fn grid(self, blocks: u32) -> Self {
        self.grid_3d([blocks, 1, 1])
    }

    /// The number of blocks along x, y and z.
    pub fn grid_3d(mut self, blocks: [u32; 3]) -> Self {
        self.grid = Some(blocks);
        self
    }

    /// The number of threads in a block.
    pub fn block(self, threads: u32) -> Self {
        self.block_3d([threads, 1, 1])
    }

    /// The number of threads in a block along x, y and z.
    pub fn block_3d(mut self, threads: [u32; 3]) -> Self {
        self.block = Some(threads);
        self
    }

    /// Dynamic shared memory for each block, up to 48 KiB. A `#[cooperative]` kernel has 47 KiB for
    /// this and its static shared memory together.
    pub fn shared_bytes(mut self, bytes: u32) -> Self {
        self.shared_bytes = bytes;
        self
    }

    /// The grid and block for `threads` threads, unless others were chosen.
    pub(crate) fn geometry(
        &self,
        kernel: &Definition,
        threads: usize,
    ) -> Result<([u32; 3], [u32; 3])> {
        let block = self.block.or(kernel.block).unwrap_or([Launch::BLOCK, 1, 1]);
        let fits = |sizes: [u32; 3], limits: [u32; 3]| {
            sizes.iter().zip(limits).all(|(size, limit)| (1..=limit).contains(size))
        };
        let block_threads = || block.iter().map(|&size| u64::from(size)).product::<u64>();
        if !fits(block, MAX_BLOCK) || block_threads() > MAX_BLOCK_THREADS {
            return Err(Error::invalid(
                "block",
                format!("{block:?} must have 1 to 1024 threads, at most 64 along z"),
            ));
        }
        if let Some(fixed) = kernel.block.filter(|&fixed| fixed != block) {
            return Err(Error::invalid(
                "block",
                format!("`{}` is declared for blocks of {fixed:?}", kernel.entry),
            ));
        }
        let grid = self.grid.unwrap_or([Launch::blocks_for(threads, block_threads() as u32), 1, 1]);
        if !fits(grid, MAX_GRID) {
            return Err(Error::invalid(
                "grid",
                format!("{grid:?} must lie between [1, 1, 1] and {MAX_GRID:?}"),
            ));
        }
        let threads = grid.iter().map(|&size| u128::from(size)).product::<u128>();
        if threads * u128::from(block_threads()) > isize::MAX as u128 {
            return Err(Error::invalid("grid", format!("{grid:?} has too many threads to number")));
        }
        let is_flat = grid[1..] == [1, 1] && block[1..] == [1, 1];
        if matches!(kernel.origin, Origin::Elementwise { .. }) && !is_flat {
            return Err(Error::invalid(
                "grid",
                "an elementwise kernel takes a one-dimensional grid and block",
            ));
        }
        let room = match kernel.origin {
            Origin::Cooperative { static_shared_bytes, .. } => {
                MAX_COOPERATIVE_SHARED_BYTES - static_shared_bytes
            }
            Origin::Elementwise { .. } | Origin::Foreign => MAX_SHARED_BYTES,
        };
        if self.shared_bytes as usize > room {
            let (asked, entry) = (self.shared_bytes, kernel.entry);
            return Err(Error::invalid(
                "shared memory",
                format!("`{entry}` has room for {room} bytes, not {asked}: ask for less"),
            ));
        }
        Ok((grid, block))
    }
}

/// A tuple of arguments that fits the kernel signature `S`.
///
/// | Parameter | Argument |
/// |---|---|
/// | `In<T>`, `Halo<T, _>`, `Slice<T>` | `&DeviceArray<T, _>` or a [`DeviceSlice`] |
/// | `InOut<T>`, `Out<T>`, `SliceMut<T>` | `&mut DeviceArray<T, _>` or a [`DeviceSliceMut`] |
/// | `Value<T>` | `T` |
/// | `Len` | `usize` |
#[diagnostic::on_unimplemented(message = "these arguments do not fit the kernel's signature `{S}`")]
pub trait Arguments<'a, S>: Bind<'a, S> {}

impl<'a, S, A: Bind<'a, S>> Arguments<'a, S> for A {}

mod sealed {
    use super::*;

    #[diagnostic::on_unimplemented(message = "`{Self}` cannot be passed to a kernel as `{P}`")]
    pub trait Bind<'a, P> {
        fn bind(self, binder: &mut Binder) -> Result<()>;
    }

    pub struct Binder {
        pub(super) parameters: Parameters,
        pub(super) accesses: Accesses,
        pub(super) range: Option<Range<usize>>,
        /// Whether the arrays must all have one length.
        pub(super) elementwise: bool,
        /// The length of the first array of any kind.
        pub(super) first_len: Option<usize>,
        /// That of the first which is passed without its length, and of any that differs from it.
        pub(super) lens: (Option<usize>, Option<usize>),
    }
}

impl Binder {
    fn note_len(&mut self, len: usize) {
        self.first_len.get_or_insert(len);
        if *self.lens.0.get_or_insert(len) != len {
            self.lens.1 = Some(len);
        }
    }

    fn pointer<T: Element>(&mut self, array: DeviceSlice<'_, T>, writes: bool) -> Result<()> {
        self.note_len(array.len());
        self.parameters.push(array.address())?;
        self.accesses
            .push(self.range.clone().map_or(Ok(array), |range| array.slice(range))?.access(writes));
        Ok(())
    }

    fn pointer_and_len<T: Element>(
        &mut self,
        array: DeviceSlice<'_, T>,
        writes: bool,
    ) -> Result<()> {
        self.first_len.get_or_insert(array.len());
        let access = array.access(writes);
        // An empty array may have no address, and a Rust slice is never null.
        self.parameters.push(if array.is_empty() { align_of::<T>() } else { access.address() })?;
        self.parameters.push(array.len())?;
        self.accesses.push(access);
        Ok(())
    }
}

macro_rules! bind_arrays {
    ($($parameter:ident: $slice:ident, |$binder:ident, $array:ident| $bind:expr;)*) => {$(
        impl<'a, T: Element, A: Into<$slice<'a, T>>> Bind<'a, $parameter<T>> for A {
            fn bind(self, $binder: &mut Binder) -> Result<()> {
                let $array = self.into();
                $bind
            }
        }
    )*};
}

bind_arrays! {
    In: DeviceSlice, |binder, array| binder.pointer(array, false);
    InOut: DeviceSliceMut, |binder, array| binder.pointer(array.0, true);
    Out: DeviceSliceMut, |binder, array| binder.pointer(array.0, true);
    Slice: DeviceSlice, |binder, array| binder.pointer_and_len(array, false);
    SliceMut: DeviceSliceMut, |binder, array| binder.pointer_and_len(array.0, true);
}

impl<'a, T: Element, const ROWS: usize, A: Into<DeviceSlice<'a, T>>> Bind<'a, Halo<T, ROWS>> for A {
    fn bind(self, binder: &mut Binder) -> Result<()> {
        let array = self.into();
        let (access, columns) = (array.access(false), array.columns.max(1));
        binder.note_len(array.len());
        binder.parameters.push(Field {
            first: access.address() as *const T,
            first_row: 0,
            rows: array.len() / columns,
            columns,
        })?;
        binder.accesses.push(access);
        Ok(())
    }
}

impl<T: Element> Bind<'_, Value<T>> for T {
    fn bind(self, binder: &mut Binder) -> Result<()> {
        binder.parameters.push(self).map(drop)
    }
}

impl Bind<'_, Len> for usize {
    fn bind(self, binder: &mut Binder) -> Result<()> {
        binder.elementwise = true;
        binder.note_len(self);
        binder.parameters.push(self).map(drop)
    }
}

/// Calls `$implement!` for tuples of 1 to 12, with a value, a parameter and a position for each.
macro_rules! for_each_tuple {
    ($implement:ident) => {
        for_each_tuple!($implement [] A0 P0 0 A1 P1 1 A2 P2 2 A3 P3 3 A4 P4 4 A5 P5 5 A6 P6 6 A7 P7 7 A8 P8 8 A9 P9 9 A10 P10 10 A11 P11 11);
    };
    ($implement:ident [$($done:tt)*]) => {};
    ($implement:ident [$($done:tt)*] $value:ident $parameter:ident $position:tt $($rest:tt)*) => {
        $implement!($($done)* $value $parameter $position);
        for_each_tuple!($implement [$($done)* $value $parameter $position] $($rest)*);
    };
}
pub(crate) use for_each_tuple;

macro_rules! bind_tuple {
    ($($value:ident $parameter:ident $position:tt)*) => {
        impl<'a, $($parameter, $value: Bind<'a, $parameter>),*> Bind<'a, ($($parameter,)*)> for ($($value,)*) {
            fn bind(self, binder: &mut Binder) -> Result<()> {
                $(self.$position.bind(binder)?;)*
                Ok(())
            }
        }
    };
}
for_each_tuple!(bind_tuple);

pub(crate) fn prepare<'a, S>(
    device: &Device,
    kernel: Kernel<S>,
    options: &LaunchOptions,
    arguments: impl Arguments<'a, S>,
) -> Result<Work> {
    let kernel = kernel.definition();
    let mut binder = Binder {
        parameters: Parameters::new(),
        accesses: Accesses::new(),
        range: options.range.clone(),
        elementwise: matches!(kernel.origin, Origin::Elementwise { .. }),
        first_len: None,
        lens: (None, None),
    };
    arguments.bind(&mut binder)?;
    let Binder { mut parameters, accesses, range, elementwise, first_len, lens } = binder;
    if let (true, (Some(len), Some(other))) = (elementwise, lens) {
        return Err(Error::shapes(
            &[len],
            &[other],
            "a kernel's arrays need as many elements; slice the longer",
        ));
    }

    let len = first_len.unwrap_or(1);
    let threads = match kernel.origin {
        Origin::Elementwise { lanes, .. } => {
            let range = resolve(range.unwrap_or(0..len), len)?;
            parameters.push(range.start)?;
            parameters.push(range.end)?;
            range.len().div_ceil(lanes)
        }
        _ if range.is_some() => {
            return Err(Error::invalid(
                "range",
                "only an elementwise kernel takes one; pass slices of the arrays",
            ));
        }
        _ => len,
    };
    let (grid, block) = options.geometry(kernel, threads)?;
    let function = device.function(kernel, &parameters)?;
    let label = Label::new(
        Stage::Kernel,
        kernel.entry,
        accesses.iter().map(|access| access.bytes.len()).sum(),
    );
    Ok(Work {
        op: Op::Launch(Launch {
            function,
            grid,
            block,
            shared_bytes: options.shared_bytes,
            parameters,
        }),
        accesses,
        label,
    })
}
