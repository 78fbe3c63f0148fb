//! The arrays of a job, without their types.

use crate::backend::Address;
use crate::runtime::element::{bytes_for, check_type};
use crate::runtime::host::zeroed_array_in_order;
use crate::runtime::region::Access;
use crate::{
    Device, DeviceArray, DeviceSlice, DeviceSliceMut, Element, Error, PinnedArray, Result,
};
use ndarray::{Array, ArrayBase, ArrayRef, ArrayView, ArrayViewMut, Data, DataMut, Dimension, Ix1};
pub(crate) use sealed::{Allocate, Describe, Operand};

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

    pub struct Operand {
        /// Of the element at index zero.
        pub(crate) address: Address,
        pub(crate) shape: Vec<usize>,
        /// In bytes.
        pub(crate) strides: Vec<isize>,
        pub(crate) size: usize,
        pub(crate) reads: bool,
        /// Only ever set for an array that came by `&mut`.
        pub(crate) writes: bool,
        /// Rows that a stencil reads on each side.
        pub(crate) halo: Option<usize>,
        /// Whether it is a new host array, whose pages the system has yet to map.
        pub(crate) untouched: bool,
        /// `None` for host memory.
        pub(crate) on_device: Option<Access>,
    }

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

impl Operand {
    fn host<T, D: Dimension>(
        address: *const T,
        array: &ArrayRef<T, D>,
        writes: bool,
    ) -> Result<Self> {
        check_type::<T>()?;
        // The stride of an axis that is never stepped along can be anything.
        let strides = array
            .strides()
            .iter()
            .map(|stride| stride.wrapping_mul(size_of::<T>() as isize))
            .collect();
        let (address, shape) = (address as Address, array.shape().to_vec());
        Ok(Self {
            address,
            shape,
            strides,
            size: size_of::<T>(),
            reads: true,
            writes,
            halo: None,
            untouched: false,
            on_device: None,
        })
    }

    fn device<T: Element>(
        slice: DeviceSlice<'_, T>,
        shape: &[usize],
        writes: bool,
    ) -> Result<Self> {
        let (access, size) = (slice.access(writes), size_of::<T>());
        let (address, strides) = (access.address(), row_major_strides(shape, size));
        Ok(Self {
            address,
            shape: shape.to_vec(),
            strides,
            size,
            reads: true,
            writes,
            halo: None,
            untouched: false,
            on_device: Some(access),
        })
    }

    pub(crate) fn read_only(mut self) -> Self {
        self.writes = false;
        self.on_device.iter_mut().for_each(|access| access.writes = false);
        self
    }

    pub(crate) fn write_only(self) -> Self {
        Self { reads: false, ..self }
    }

    /// The strides that stretch it over `shape`.
    pub(crate) fn strides_over(&self, shape: &[usize]) -> Result<Vec<isize>> {
        if self.writes && self.shape != shape {
            return Err(Error::shapes(shape, &self.shape, "all outputs need the same shape"));
        }
        let mismatch = || Error::shapes(shape, &self.shape, BROADCASTING);
        let missing = shape.len().checked_sub(self.shape.len()).ok_or_else(mismatch)?;
        let stride = |(axis, &len): (usize, &usize)| match axis
            .checked_sub(missing)
            .map(|own| (self.shape[own], self.strides[own]))
        {
            None | Some((1, _)) => Ok(0),
            Some((own_len, stride)) if own_len == len => Ok(stride),
            Some(_) => Err(mismatch()),
        };
        shape.iter().enumerate().map(stride).collect()
    }

    /// From its lowest byte to past its highest. It must not be empty.
    pub(crate) fn extent(&self) -> std::ops::Range<Address> {
        let reaches = || {
            self.shape.iter().zip(&self.strides).map(|(&len, &stride)| (len as isize - 1) * stride)
        };
        let (down, up) = (
            reaches().filter(|&reach| reach < 0).sum(),
            reaches().filter(|&reach| reach > 0).sum(),
        );
        self.address.wrapping_add_signed(down)..self.address.wrapping_add_signed(up) + self.size
    }

    fn is_column_major(&self) -> bool {
        let steps =
            self.shape.iter().zip(&self.strides).filter(|&(&len, &stride)| len > 1 && stride != 0);
        let steps: Vec<usize> = steps.map(|(_, stride)| stride.unsigned_abs()).collect();
        steps.len() > 1 && steps.is_sorted()
    }
}

const BROADCASTING: &str = "counted from the last axis, each length of an input must be equal or 1";

pub(crate) fn row_major_strides(shape: &[usize], size: usize) -> Vec<isize> {
    (0..shape.len())
        .map(|axis| shape[axis + 1..].iter().product::<usize>() as isize * size as isize)
        .collect()
}

/// The shape of the outputs. Without any, the shape that all inputs broadcast to.
pub(crate) fn job_shape(operands: &[Operand]) -> Result<Vec<usize>> {
    if let Some(output) = operands.iter().find(|operand| operand.writes) {
        return Ok(output.shape.clone());
    }
    let mut shape = vec![1; operands.iter().map(|operand| operand.shape.len()).max().unwrap_or(0)];
    for operand in operands {
        for (common, &len) in shape.iter_mut().rev().zip(operand.shape.iter().rev()) {
            *common = if *common == 1 { len } else { *common };
        }
    }
    operands.iter().try_for_each(|operand| operand.strides_over(&shape).map(drop))?;
    bytes_for::<u8>(&ndarray::IxDyn(&shape))?;
    Ok(shape)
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
