//! An array as the caller passed it, without its types.

use super::role::Role;
use super::store::Store;
use crate::backend::Address;
use crate::runtime::memory::element::{bytes_for, check_type};
use crate::runtime::memory::layout::{Layout, broadcast_strides, extent};
use crate::runtime::memory::region::Access;
use crate::{DeviceSlice, Error, Result, Storable};
use ndarray::{ArrayRef, Dimension};
use ndstream_kernels::builtin::pieces::Type;
use std::sync::Arc;

/// An array's address, layout and use. The type is `pub` only because sealed traits return it.
#[derive(Clone)]
pub struct Operand {
    /// The address of the element at index zero.
    pub(crate) address: Address,
    pub(crate) shape: Vec<usize>,
    /// The stride in bytes along each axis.
    pub(crate) strides: Vec<isize>,
    /// The size of an element in bytes.
    pub(crate) size: usize,
    /// The type of the elements, if the array is an input of a closure.
    pub(crate) holds: Option<Type>,
    /// Whether the operand is a flat slice of an array that has rows.
    pub(crate) is_flattened: bool,
    /// Whether the program reads the array.
    pub(crate) reads: bool,
    /// Whether the program writes the array. This is only ever set for an array that came by
    /// `&mut`.
    pub(crate) writes: bool,
    pub(crate) role: Role,
    /// Whether the array is a new host array, whose pages the system has yet to map.
    pub(crate) untouched: bool,
    /// Whether memory stands behind the operand. There is none for indices, or for a table that
    /// only has a length to check indices against.
    pub(crate) has_memory: bool,
    /// The part of a device's memory that the array is in, or `None` for a host array.
    pub(crate) on_device: Option<Access>,
    /// The store that holds a host array which is not in memory. `address` is then an address in
    /// that store.
    pub(crate) store: Option<Arc<dyn Store>>,
    /// The name of each axis, if the operand is the whole of an array in a file that has such names.
    pub(crate) dimensions: Option<Arc<[Option<NamedAxis>]>>,
}

/// An axis that a file has named.
#[derive(Clone, Debug)]
pub(crate) struct NamedAxis {
    pub name: String,
    /// The arrays that have the axis, by the names that open them. There are several if files are joined along it.
    #[cfg_attr(not(feature = "zarr"), allow(dead_code))]
    pub arrays: Vec<std::path::PathBuf>,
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
        let operand =
            Self::new(address as Address, array.shape().to_vec(), strides, size_of::<T>());
        Ok(Self { writes, ..operand })
    }

    /// Describes the elements of `slice` that `layout` picks.
    pub(crate) fn device<T: Storable>(
        slice: DeviceSlice<'_, T>,
        layout: Layout,
        writes: bool,
    ) -> Self {
        let size = size_of::<T>();
        let strides = layout.strides.iter().map(|stride| stride * size as isize).collect();
        let mut access = slice.access(writes);
        let address = access.address() + layout.offset * size;
        let used = layout.extent();
        access.bytes = access.bytes.start + used.start * size..access.bytes.start + used.end * size;
        Self { writes, on_device: Some(access), ..Self::new(address, layout.shape, strides, size) }
    }

    /// Makes an operand that stands for the indices of `shape`. Its strides are set when an index
    /// is used.
    pub(crate) fn indices(shape: &[usize]) -> Result<Self> {
        bytes_for::<u8>(&ndarray::IxDyn(shape))?;
        let operand = Self::new(0, shape.to_vec(), vec![0; shape.len()], 1);
        Ok(Self { has_memory: false, ..operand.used_as(Role::Index).write_only() })
    }

    pub(crate) fn new(
        address: Address,
        shape: Vec<usize>,
        strides: Vec<isize>,
        size: usize,
    ) -> Self {
        Self {
            address,
            shape,
            strides,
            size,
            holds: None,
            is_flattened: false,
            reads: true,
            writes: false,
            role: Role::Elements,
            untouched: false,
            has_memory: true,
            on_device: None,
            store: None,
            dimensions: None,
        }
    }

    /// Returns whether the two operands read the same elements in the same way, so that one upload
    /// serves both.
    pub(crate) fn is_same_input(&self, other: &Self) -> bool {
        let key = |operand: &Self| {
            let store = operand.store.as_ref().map(|store| Arc::as_ptr(store).addr());
            (operand.address, operand.holds, operand.writes, operand.on_device.is_some(), store)
        };
        let is_laid_out_alike = self.shape == other.shape && self.strides == other.strides;
        key(self) == key(other) && !self.writes && is_laid_out_alike && self.role == other.role
    }

    /// Makes the array a stencil's input. It fails for a flat slice, in which a stencil would not
    /// see the array's axes.
    pub(crate) fn for_stencil(self) -> Result<Self> {
        if self.is_flattened {
            let problem = "a flat slice has lost its array's rows; slice `view()` with `s![..]`";
            return Err(Error::invalid("stencil", problem));
        }
        Ok(self.read_only())
    }

    /// Makes an array of one axis a table.
    pub(crate) fn into_table(self) -> Result<Self> {
        let (&[len], &[stride]) = (&self.shape[..], &self.strides[..]) else {
            let problem = format!("its shape is {:?}; flatten it to one axis", self.shape);
            return Err(Error::invalid("table", problem));
        };
        Ok(self.read_only().used_as(Role::Table { len, stride }))
    }

    /// Views each element as several words of `size` bytes, which lie along a new last axis.
    pub(crate) fn in_words(mut self, size: usize) -> Self {
        self.shape.push(self.size / size);
        self.strides.push(size as isize);
        Self { size, ..self }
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

    /// Returns the strides that broadcast the array to `shape`.
    pub(crate) fn strides_over(&self, shape: &[usize]) -> Result<Vec<isize>> {
        if matches!(self.role, Role::Table { .. }) {
            return Ok(vec![0; shape.len()]);
        }
        // With margins, even an axis of one element has neighbours, so its stride must not become
        // 0.
        if self.role.has_margins() && self.shape == shape {
            return Ok(self.strides.clone());
        }
        if self.writes && self.shape != shape {
            return Err(Error::shapes(shape, &self.shape, "all outputs need the same shape"));
        }
        broadcast_strides(&self.shape, &self.strides, shape)
    }

    /// Returns the addresses from the array's lowest byte to just past its highest. The array must
    /// not be empty.
    pub(crate) fn extent(&self) -> std::ops::Range<Address> {
        extent(self.address, &self.shape, &self.strides, self.size)
    }

    /// Returns whether the elements fill the array's extent. The array must not be empty, and must
    /// be an output, whose elements cannot overlap.
    pub(crate) fn is_gapless(&self) -> bool {
        let stepped = self.shape.iter().zip(&self.strides).filter(|&(_, &stride)| stride != 0);
        stepped.fold(self.size, |bytes, (&len, _)| bytes.saturating_mul(len)) == self.extent().len()
    }

    pub(crate) fn is_column_major(&self) -> bool {
        let steps =
            self.shape.iter().zip(&self.strides).filter(|&(&len, &stride)| len > 1 && stride != 0);
        let steps: Vec<usize> = steps.map(|(_, stride)| stride.unsigned_abs()).collect();
        steps.len() > 1 && steps.is_sorted()
    }
}

/// Returns a job's shape, which is the shape of its outputs. Without outputs, it is the shape that
/// all inputs broadcast to.
pub(crate) fn domain_of(operands: &[Operand]) -> Result<Vec<usize>> {
    if let Some(output) = operands.iter().find(|operand| operand.writes) {
        return Ok(output.shape.clone());
    }
    let shaped = || operands.iter().filter(|operand| !matches!(operand.role, Role::Table { .. }));
    let mut shape = vec![1; shaped().map(|operand| operand.shape.len()).max().unwrap_or(0)];
    for operand in shaped() {
        for (common, &len) in shape.iter_mut().rev().zip(operand.shape.iter().rev()) {
            *common = if *common == 1 { len } else { *common };
        }
    }
    operands.iter().try_for_each(|operand| operand.strides_over(&shape).map(drop))?;
    bytes_for::<u8>(&ndarray::IxDyn(&shape))?;
    Ok(shape)
}
