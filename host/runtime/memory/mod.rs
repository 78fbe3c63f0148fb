//! Arrays on a device and on the host, and the record of the work that uses them.

pub(crate) mod array;
pub(crate) mod element;
pub(crate) mod host;
pub(crate) mod layout;
pub(crate) mod pinned;
pub(crate) mod pool;
pub(crate) mod region;
pub(crate) mod shared;
pub(crate) mod slice;
pub(crate) mod view;
