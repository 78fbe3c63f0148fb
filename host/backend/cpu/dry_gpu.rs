//! A stand-in for a GPU, which lets tests see the PTX that a real one would be given.

use crate::Result;
use crate::backend::{
    Address, EventId, FunctionId, Gpu, GraphId, IpcBytes, Launch, ModuleId, NodeId,
};
use crate::sync::lock;
use std::sync::Mutex;

#[derive(Debug, Default)]
pub(crate) struct DryGpu(Mutex<Vec<String>>);

impl DryGpu {
    /// Returns the PTX of each module that has been loaded since the last call.
    pub fn take(&self) -> Vec<String> {
        std::mem::take(&mut lock(&self.0))
    }
}

impl Gpu for DryGpu {
    fn adopt_thread(&self) -> Result<()> {
        Ok(())
    }

    fn in_context(&self, work: &mut dyn FnMut()) -> Result<()> {
        work();
        Ok(())
    }

    fn outside_captures(&self, work: &mut dyn FnMut()) {
        work()
    }

    fn load_module(
        &self,
        ptx: &str,
        entries: &[&'static str],
    ) -> Result<(ModuleId, Vec<FunctionId>)> {
        lock(&self.0).push(ptx.into());
        Ok((ModuleId(0), vec![FunctionId(0); entries.len()]))
    }

    fn allow_shared_bytes(&self, _: FunctionId, _: usize) -> Result<()> {
        Ok(())
    }

    unsafe fn unload_module(&self, _: ModuleId) {}

    fn create_graph(&self) -> Result<GraphId> {
        unreachable!("it only loads modules")
    }

    fn add_node(&self, _: GraphId, _: &Launch, _: &[NodeId]) -> Result<NodeId> {
        unreachable!("it only loads modules")
    }

    fn raw_context(&self) -> usize {
        unreachable!("it only loads modules")
    }

    fn reserve_stack(&self, _: usize) -> Result<()> {
        unreachable!("it only loads modules")
    }

    fn export_memory(&self, _: Address) -> Result<IpcBytes> {
        unreachable!("it only loads modules")
    }

    unsafe fn open_memory(&self, _: &IpcBytes) -> Result<Address> {
        unreachable!("it only loads modules")
    }

    unsafe fn close_memory(&self, _: Address) {}

    fn export_event(&self, _: EventId) -> Result<IpcBytes> {
        unreachable!("it only loads modules")
    }

    unsafe fn open_event(&self, _: &IpcBytes) -> Result<EventId> {
        unreachable!("it only loads modules")
    }
}
