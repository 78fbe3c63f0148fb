//! An array, laid over a job's domain.

use super::operand::Operand;
use super::role::Role;
use super::store::Store;
use crate::Result;
use crate::backend::pinned_ranges::{self, Pinning};
use crate::backend::{Address, pages};
use crate::runtime::memory::region::Access;
use std::ops::Range;
use std::sync::Arc;

/// The kind of memory that an array is in.
pub(crate) enum Location {
    /// The array is in ordinary host memory. If it is an output whose pages have yet to be mapped,
    /// `unmapped` is its extent. If such an output is also read, that extent has no gaps.
    Pageable {
        unmapped: Option<Range<Address>>,
    },
    Pinned(Pinning),
    /// The array is in a store, which host threads read and write one box at a time.
    Stored(Arc<dyn Store>),
    Device(Access),
    /// An index has no memory.
    Nowhere,
}

/// An operand that has been broadcast to a job's domain. A field without a comment means what the
/// [`Operand`]'s field of that name does.
pub(crate) struct Port {
    pub address: Address,
    /// The stride in bytes along each axis of the domain, which is zero where the array is
    /// broadcast.
    pub strides: Vec<isize>,
    pub size: usize,
    pub reads: bool,
    pub writes: bool,
    pub role: Role,
    pub location: Location,
}

impl Port {
    pub(super) fn new(operand: Operand, domain: &[usize]) -> Result<Self> {
        let strides = operand.strides_over(domain)?;
        let is_in_memory =
            operand.has_memory && operand.on_device.is_none() && operand.store.is_none();
        let extent = (is_in_memory && !operand.shape.contains(&0)).then(|| operand.extent());
        let pinning = extent.clone().and_then(pinned_ranges::find);
        // An array straight from `Array::zeros` has no pages, just as the library's new arrays have
        // none.
        let unmapped = extent.filter(|extent| {
            let may_lack_pages = pinning.is_none() && operand.writes;
            (operand.untouched && !operand.reads)
                || (may_lack_pages && pages::looks_unmapped(extent) && operand.is_gapless())
        });
        let location = match (operand.on_device, operand.store, pinning) {
            _ if !operand.has_memory => Location::Nowhere,
            (Some(access), ..) => Location::Device(access),
            (_, Some(store), _) => Location::Stored(store),
            (.., Some(pinning)) => Location::Pinned(pinning),
            _ => Location::Pageable { unmapped },
        };
        let Operand { address, size, reads, writes, role, .. } = operand;
        Ok(Self { address, strides, size, reads, writes, role, location })
    }

    /// Returns the port's array as a plain operand. It has the shape of `domain`, unless it is a
    /// table.
    pub fn operand(&self, domain: &[usize]) -> Operand {
        let (shape, strides): (Vec<usize>, Vec<isize>) = match self.role {
            Role::Table { len, stride } => (vec![len], vec![stride]),
            _ => (domain.to_vec(), self.strides.clone()),
        };
        Operand {
            on_device: self.on_device().cloned(),
            store: self.shared_store(),
            ..Operand::new(self.address, shape, strides, self.size)
        }
    }

    pub fn on_device(&self) -> Option<&Access> {
        if let Location::Device(access) = &self.location { Some(access) } else { None }
    }

    pub fn store(&self) -> Option<&dyn Store> {
        if let Location::Stored(store) = &self.location { Some(&**store) } else { None }
    }

    pub fn shared_store(&self) -> Option<Arc<dyn Store>> {
        if let Location::Stored(store) = &self.location { Some(Arc::clone(store)) } else { None }
    }

    pub fn unmapped(&self) -> Option<Range<Address>> {
        if let Location::Pageable { unmapped } = &self.location { unmapped.clone() } else { None }
    }

    pub fn is_on_host(&self) -> bool {
        matches!(
            self.location,
            Location::Pageable { .. } | Location::Pinned(_) | Location::Stored(_)
        )
    }
}
