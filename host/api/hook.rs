//! Handing each chunk to the caller.

use super::operand::{Describe, Input, Output};
use super::pipeline::Pipeline;
use crate::job::{HookChunk, Operand, Program};
use crate::runtime::launch::arguments::for_each_tuple;
use crate::{DeviceArray, DeviceSlice, DeviceSliceMut, Element, PinnedArray, Result, Stream};
use ndarray::{ArrayBase, ArrayRef, ArrayView, ArrayViewMut};
use sealed::{Dealer, Lend};
use std::ops::Range;
use std::sync::Arc;

/// One chunk of [`Pipeline::for_each_chunk`].
#[derive(Debug)]
pub struct ChunkContext {
    stream: Stream<'static>,
    number: usize,
    range: Range<usize>,
}

impl ChunkContext {
    /// The stream that uploads and downloads this chunk. Enqueue the chunk's work here.
    pub fn stream(&self) -> &Stream<'static> {
        &self.stream
    }

    /// Its number, from 0.
    pub fn number(&self) -> usize {
        self.number
    }

    /// Its elements in the whole arrays, counted in row-major order.
    pub fn range(&self) -> Range<usize> {
        self.range.clone()
    }
}

/// Marks an array in [`Pipeline::for_each_chunk`] as one that is only written, so that it is not
/// uploaded. Elements that the hook leaves unwritten get arbitrary values.
#[derive(Debug)]
pub struct Overwrite<A>(pub A);

/// One array, or a tuple of them, for [`Pipeline::for_each_chunk`].
pub trait Views: Lend {
    /// A [`DeviceSlice`] for each that is read, and a [`DeviceSliceMut`] for each that is mutable.
    type Slices<'chunk>;

    #[doc(hidden)]
    fn slices<'chunk>(dealer: &mut Dealer<'chunk>) -> Self::Slices<'chunk>;
}

mod sealed {
    use super::*;

    pub trait Lend {
        fn lend(self, operands: &mut Vec<Operand>) -> Result<()>;
    }

    /// Deals out a chunk's arrays in order.
    pub struct Dealer<'chunk> {
        pub(super) chunk: &'chunk HookChunk<'chunk>,
        pub(super) dealt: usize,
    }
}

impl<'chunk> Dealer<'chunk> {
    fn deal<T: Element>(&mut self) -> DeviceSlice<'chunk, T> {
        let HookChunk { region, addresses, elements, .. } = self.chunk;
        self.dealt += 1;
        DeviceSlice::new(region, addresses[self.dealt - 1] - region.address, elements.len(), 1)
    }
}

macro_rules! views {
    ($slice:ident, $wrap:expr; $([$($generics:tt)*] $type:ty;)*) => {$(
        impl<$($generics)*> Lend for $type where Self: Input {
            fn lend(self, operands: &mut Vec<Operand>) -> Result<()> {
                Describe::describe(self).map(|operand| operands.push(operand))
            }
        }

        impl<$($generics)*> Views for $type where Self: Input {
            type Slices<'chunk> = $slice<'chunk, <Self as Input>::Elem>;

            fn slices<'chunk>(dealer: &mut Dealer<'chunk>) -> Self::Slices<'chunk> {
                $wrap(dealer.deal())
            }
        }
    )*};
}

views! { DeviceSlice, std::convert::identity;
    [T, D] &ArrayRef<T, D>;
    [S: ndarray::RawData, D] &ArrayBase<S, D>;
    [T, D] &PinnedArray<T, D>;
    [T, D] ArrayView<'_, T, D>;
    [T, D] &DeviceArray<T, D>;
    [T] DeviceSlice<'_, T>;
}

views! { DeviceSliceMut, DeviceSliceMut;
    [T, D] &mut ArrayRef<T, D>;
    [S: ndarray::RawData, D] &mut ArrayBase<S, D>;
    [T, D] &mut PinnedArray<T, D>;
    [T, D] ArrayViewMut<'_, T, D>;
    [T, D] &mut DeviceArray<T, D>;
    [T] DeviceSliceMut<'_, T>;
}

impl<A: Output> Lend for Overwrite<A> {
    fn lend(self, operands: &mut Vec<Operand>) -> Result<()> {
        self.0.describe().map(|operand| operands.push(operand.write_only()))
    }
}

impl<A: Output> Views for Overwrite<A> {
    type Slices<'chunk> = DeviceSliceMut<'chunk, A::Elem>;

    fn slices<'chunk>(dealer: &mut Dealer<'chunk>) -> Self::Slices<'chunk> {
        DeviceSliceMut(dealer.deal())
    }
}

macro_rules! views_tuple {
    ($($value:ident $parameter:ident $position:tt)*) => {
        impl<$($value: Lend),*> Lend for ($($value,)*) {
            fn lend(self, operands: &mut Vec<Operand>) -> Result<()> {
                $(self.$position.lend(operands)?;)*
                Ok(())
            }
        }

        impl<$($value: Views),*> Views for ($($value,)*) {
            type Slices<'chunk> = ($($value::Slices<'chunk>,)*);

            fn slices<'chunk>(dealer: &mut Dealer<'chunk>) -> Self::Slices<'chunk> {
                ($($value::slices(dealer),)*)
            }
        }
    };
}
for_each_tuple!(views_tuple);

impl Pipeline {
    /// Calls `hook` for each chunk, between its upload and its download, to enqueue any kernels.
    ///
    /// The hook gets the chunk's stream and position, and its elements of each array in row-major
    /// order. Mutable arrays are copied back. It is called from several threads, in no fixed order.
    /// Chunks may differ in length.
    ///
    /// ```
    /// use ndstream::{Device, Overwrite, Pipeline, kernels, ndarray::Array1};
    ///
    /// let (x, mut y) = (Array1::<i32>::ones(1000), Array1::zeros(1000));
    /// Pipeline::new(&Device::best()?)?.for_each_chunk((&x, Overwrite(&mut y)), |chunk, (x, mut y)| {
    ///     chunk.stream().launch(kernels::process(), (x, 2, 1, &mut y))?.launch(kernels::add(), (y, x, 4))?;
    ///     Ok(())
    /// })?;
    /// assert_eq!(y, Array1::from_elem(1000, 7));
    /// # Ok::<(), ndstream::Error>(())
    /// ```
    pub fn for_each_chunk<V: Views>(
        &mut self,
        arrays: V,
        hook: impl for<'chunk> Fn(&ChunkContext, V::Slices<'chunk>) -> Result<()> + Sync,
    ) -> Result<()> {
        let mut operands = Vec::new();
        arrays.lend(&mut operands)?;
        let call = |chunk: HookChunk<'_>| {
            let stream = Stream::owning(Arc::clone(chunk.tracker));
            let context =
                ChunkContext { stream, number: chunk.number, range: chunk.elements.clone() };
            hook(&context, V::slices(&mut Dealer { chunk: &chunk, dealt: 0 }))
        };
        // SAFETY: the arrays are borrowed until this returns, and `V::slices` knows their types.
        unsafe { self.executor.execute(operands, Program::Hook(&call)) }
    }
}
