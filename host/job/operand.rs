//! An array as the caller passed it, without its types.

use crate::backend::Address;
use crate::runtime::memory::element::{bytes_for, check_type};
use crate::runtime::memory::region::Access;
use crate::{DeviceSlice, Element, Error, Result};
use ndarray::{ArrayRef, Dimension};
use ndstream_kernels::builtin::reduce::Fold;

/// How each chunk uses an array.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Role {
    /// The chunk needs its own elements alone.
    Elements,
    /// The chunk also reads this many rows on each side of its own.
    Halo(usize),
    /// The array holds `f64` totals on the host, and is broadcast along the axes that are reduced.
    /// Chunks merge their values into it in order.
    Accumulator(Fold),
}

/// It is `pub` only because sealed traits return it.
pub struct Operand {
    /// The address of the element at index zero.
    pub(crate) address: Address,
    pub(crate) shape: Vec<usize>,
    /// The bytes of a step along each axis.
    pub(crate) strides: Vec<isize>,
    /// The bytes of an element.
    pub(crate) size: usize,
    /// Whether the program reads the array.
    pub(crate) reads: bool,
    /// Whether the program writes it. That is only ever set for an array that came by `&mut`.
    pub(crate) writes: bool,
    pub(crate) role: Role,
    /// Whether it is a new host array, whose pages the system has yet to map.
    pub(crate) untouched: bool,
    /// The part of a device's memory that it is in, or `None` for a host array.
    pub(crate) on_device: Option<Access>,
}

impl Operand {
    pub(crate) fn host<T, D: Dimension>(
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
        let address = address as Address;
        let shape = array.shape().to_vec();
        Ok(Self {
            address,
            shape,
            strides,
            size: size_of::<T>(),
            reads: true,
            writes,
            role: Role::Elements,
            untouched: false,
            on_device: None,
        })
    }

    pub(crate) fn device<T: Element>(
        slice: DeviceSlice<'_, T>,
        shape: &[usize],
        writes: bool,
    ) -> Result<Self> {
        let access = slice.access(writes);
        let size = size_of::<T>();
        let address = access.address();
        let strides = row_major_strides(shape, size);
        Ok(Self {
            address,
            shape: shape.to_vec(),
            strides,
            size,
            reads: true,
            writes,
            role: Role::Elements,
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

    pub(crate) fn used_as(self, role: Role) -> Self {
        Self { role, ..self }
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

    /// The addresses from its lowest byte to just past its highest. It must not be empty.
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

    pub(crate) fn is_column_major(&self) -> bool {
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

/// A job's shape is that of its outputs. Without any, it is the shape that all inputs broadcast to.
pub(crate) fn domain_of(operands: &[Operand]) -> Result<Vec<usize>> {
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
