//! Handing each chunk to the caller.

use super::engine::Engine;
use super::operand::{Describe, Output};
use crate::job::{HookChunk, Job, Operand, Program};
use crate::tuples::for_each_tuple;
use crate::{
    DeviceArray, DeviceSlice, DeviceSliceMut, DeviceView, DeviceViewMut, Element, PinnedArray,
    Result, Stream,
};
use ndarray::{ArrayBase, ArrayRef, ArrayView, ArrayViewMut, Data, DataMut, Dimension};
use sealed::{Dealer, Lend};
use std::ops::Range;
use std::sync::Arc;

/// One chunk of [`Engine::for_each_chunk`].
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

/// Marks an array in [`Engine::for_each_chunk`] as one that is only written, so that it is not
/// uploaded. Elements that the hook leaves unwritten get arbitrary values.
#[derive(Debug)]
pub struct Overwrite<A>(pub A);

/// One array, or a tuple of them, for [`Engine::for_each_chunk`].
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
        impl<T: Element, $($generics)*> Lend for $type {
            fn lend(self, operands: &mut Vec<Operand>) -> Result<()> {
                Describe::describe(self).map(|operand| operands.push(operand))
            }
        }

        impl<T: Element, $($generics)*> Views for $type {
            type Slices<'chunk> = $slice<'chunk, T>;

            fn slices<'chunk>(dealer: &mut Dealer<'chunk>) -> Self::Slices<'chunk> {
                $wrap(dealer.deal())
            }
        }
    )*};
}

views! { DeviceSlice, std::convert::identity;
    [D: Dimension] &ArrayRef<T, D>;
    [S: Data<Elem = T>, D: Dimension] &ArrayBase<S, D>;
    [D: Dimension] &PinnedArray<T, D>;
    [D: Dimension] ArrayView<'_, T, D>;
    [D: Dimension] &DeviceArray<T, D>;
    [D: Dimension] DeviceView<'_, T, D>;
    [D: Dimension] &DeviceView<'_, T, D>;
    [D: Dimension] &DeviceViewMut<'_, T, D>;
    [] DeviceSlice<'_, T>;
}

views! { DeviceSliceMut, DeviceSliceMut;
    [D: Dimension] &mut ArrayRef<T, D>;
    [S: DataMut<Elem = T>, D: Dimension] &mut ArrayBase<S, D>;
    [D: Dimension] &mut PinnedArray<T, D>;
    [D: Dimension] ArrayViewMut<'_, T, D>;
    [D: Dimension] &mut DeviceArray<T, D>;
    [D: Dimension] DeviceViewMut<'_, T, D>;
    [D: Dimension] &mut DeviceViewMut<'_, T, D>;
    [] DeviceSliceMut<'_, T>;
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
for_each_tuple!(views_tuple, up to 12);

impl Engine {
    /// Calls `hook` for each chunk, between its upload and its download, to enqueue any kernels.
    ///
    /// The hook gets the chunk's stream and position, and its elements of each array in row-major
    /// order. Mutable arrays are copied back. It is called from several threads, in no fixed order.
    /// Chunks may differ in length.
    ///
    /// ```
    /// use ndstream::{Device, Overwrite, Engine, kernels, ndarray::Array1};
    ///
    /// let (x, mut y) = (Array1::<i32>::ones(1000), Array1::zeros(1000));
    /// Engine::new(&Device::best()?)?.for_each_chunk((&x, Overwrite(&mut y)), |chunk, (x, mut y)| {
    ///     chunk.stream().launch(kernels::process(), (x, 2, 1, &mut y))?.launch(kernels::add(), (y, x, 4))?;
    ///     Ok(())
    /// })?;
    /// assert_eq!(y, Array1::from_elem(1000, 7));
    /// # Ok::<(), ndstream::Error>(())
    /// ```
    pub fn for_each_chunk<V: Views>(
        &self,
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
        unsafe { self.execute(Job::new(operands, Program::Hook(&call))) }
    }
}
