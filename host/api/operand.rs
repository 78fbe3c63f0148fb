//! The kinds of array that a pipeline takes, and how each becomes an operand.

use crate::job::Operand;
use crate::runtime::memory::host::zeroed_array_in_order;
use crate::{Device, DeviceArray, DeviceSlice, DeviceSliceMut, Element, PinnedArray, Result};
use ndarray::{Array, ArrayBase, ArrayRef, ArrayView, ArrayViewMut, Data, DataMut, Dimension, Ix1};
pub(super) use sealed::{Allocate, Describe};

/// An array that a pipeline can read: a reference to an ndarray array, a [`PinnedArray`] or a
/// [`DeviceArray`], a view, or a device slice.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not an array that a pipeline takes",
    note = "pass `&array` or a view"
)]
pub trait Input: Describe {
    /// Its elements.
    type Elem: Element;
    /// Its number of axes.
    type Dim: Dimension;
    /// A new array in the same place: an [`Array`] on the host, a [`DeviceArray`] on a device.
    type New<D: Dimension>: Allocate<D>;
}

/// An array that a pipeline can write: as for [`Input`], but by `&mut` or as a mutable view.
#[diagnostic::on_unimplemented(
    message = "a pipeline cannot write to `{Self}`",
    note = "pass `&mut array` or a mutable view"
)]
pub trait Output: Input {}

mod sealed {
    use super::*;

    /// The borrow that `self` holds lasts for the whole call that it was passed to.
    pub trait Describe {
        /// An operand that is read, and written too if `self` allows it.
        fn describe(self) -> Result<Operand>;
    }

    pub trait Allocate<D>: Sized {
        /// A new array that suits `like`, and the operand that overwrites it.
        fn allocate(shape: D, like: &Operand, device: &Device) -> Result<(Self, Operand)>;
    }
}

/// `lengths` as a `D`, which has as many axes.
pub(crate) fn dimension<D: Dimension>(lengths: &[usize]) -> D {
    let mut shape = D::zeros(lengths.len());
    shape.slice_mut().copy_from_slice(lengths);
    shape
}

macro_rules! arrays {
    ($new:ident: $([$($generics:tt)*] $type:ty, $dim:ty, |$this:pat_param| $describe:expr $(, $output:ident)?;)*) => {$(
        impl<T: Element, $($generics)*> Describe for $type {
            fn describe(self) -> Result<Operand> {
                let $this = self;
                $describe
            }
        }

        impl<T: Element, $($generics)*> Input for $type {
            type Elem = T;
            type Dim = $dim;
            type New<E: Dimension> = $new<T, E>;
        }

        arrays!(@output [$($generics)*] $type $(, $output)?);
    )*};
    (@output [$($generics:tt)*] $type:ty, $output:ident) => {
        impl<T: Element, $($generics)*> $output for $type {}
    };
    (@output [$($generics:tt)*] $type:ty) => {};
}

arrays! { Array:
    [D: Dimension] &ArrayRef<T, D>, D, |array| Operand::host(array.as_ptr(), array, false);
    [D: Dimension, S: Data<Elem = T>] &ArrayBase<S, D>, D, |array| (&**array).describe();
    [D: Dimension] &PinnedArray<T, D>, D, |array| (&**array).describe();
    [D: Dimension] ArrayView<'_, T, D>, D, |view| (&*view).describe();
    [D: Dimension] &mut ArrayRef<T, D>, D, |array| Operand::host(array.as_mut_ptr(), array, true), Output;
    [D: Dimension, S: DataMut<Elem = T>] &mut ArrayBase<S, D>, D, |array| (&mut **array).describe(), Output;
    [D: Dimension] &mut PinnedArray<T, D>, D, |array| (&mut **array).describe(), Output;
    [D: Dimension] ArrayViewMut<'_, T, D>, D, |mut view| (&mut *view).describe(), Output;
}

arrays! { DeviceArray:
    [D: Dimension] &DeviceArray<T, D>, D, |array| Operand::device(array.into(), array.shape(), false);
    [] DeviceSlice<'_, T>, Ix1, |slice| Operand::device(slice, &[slice.len()], false);
    [D: Dimension] &mut DeviceArray<T, D>, D, |array| Operand::device((&*array).into(), array.shape(), true), Output;
    [] DeviceSliceMut<'_, T>, Ix1, |slice| Operand::device(slice.0, &[slice.len()], true), Output;
}

impl<T: Element, D: Dimension> Allocate<D> for Array<T, D> {
    fn allocate(shape: D, like: &Operand, _: &Device) -> Result<(Self, Operand)> {
        let mut array = zeroed_array_in_order(shape, like.is_column_major())?;
        let operand = Operand { untouched: true, ..(&mut array).describe()?.write_only() };
        Ok((array, operand))
    }
}

impl<T: Element, D: Dimension> Allocate<D> for DeviceArray<T, D> {
    fn allocate(shape: D, like: &Operand, device: &Device) -> Result<(Self, Operand)> {
        let mut array = Self::unwritten(
            like.on_device.as_ref().map_or(device, |access| &access.region.device),
            shape,
        )?;
        let operand = (&mut array).describe()?.write_only();
        Ok((array, operand))
    }
}
