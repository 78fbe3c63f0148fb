//! The kernels that have been compiled, shared by all engines of the process.

use super::ptx::{self, TILED_ENTRY, TiledVariant};
use super::variant::KernelVariant;
use crate::backend::{FunctionId, ModuleId};
use crate::job::Dataflow;
use crate::sync::lock;
use crate::{Device, Result};
use rustc_hash::FxBuildHasher;
use std::hash::BuildHasher;
use std::sync::{Arc, Mutex};

/// Beyond this many closures, the one that has gone unused the longest is unloaded.
const CAPACITY: usize = 256;

/// A closure's compiled kernels. Each job that launches them holds the module until its streams are
/// drained.
pub(crate) struct LoadedModule {
    device: Device,
    id: ModuleId,
    /// The variant that was compiled, whose tile may be smaller than was asked for. An operation's own
    /// kernel has none.
    variant: Option<KernelVariant>,
    pub functions: Vec<FunctionId>,
}

impl LoadedModule {
    fn load(
        device: &Device,
        text: &str,
        entries: &[&'static str],
        variant: Option<KernelVariant>,
    ) -> Result<Self> {
        let (id, functions) = device.gpu("compiling")?.load_module(text, entries)?;
        Ok(Self { device: device.clone(), id, variant, functions })
    }

    pub fn variant(&self) -> &KernelVariant {
        self.variant.as_ref().expect("the module is that of a dataflow")
    }
}

impl Drop for LoadedModule {
    fn drop(&mut self) {
        let id = self.id;
        self.device.release(move |_, backend| {
            if let Some(gpu) = backend.as_gpu() {
                // SAFETY: no job holds the module any more, so nothing runs or will launch its
                // kernels.
                unsafe { gpu.unload_module(id) };
            }
        });
    }
}

/// An entry has a lock of its own, so that threads which want one new kernel compile it once, and
/// hold up no one else.
type SharedEntry<T> = Arc<Mutex<Option<T>>>;

/// The most recently used entry comes last. A linear search takes little time beside a launch.
struct LruCache<K, T>(Mutex<Vec<(u64, K, SharedEntry<T>)>>);

impl<K, T> LruCache<K, T> {
    /// The entry whose key has `hash` and passes `is_key`. A new entry is empty, and gets `key()`.
    fn entry(
        &self,
        hash: u64,
        is_key: impl Fn(&K) -> bool,
        key: impl FnOnce() -> K,
    ) -> SharedEntry<T> {
        let mut entries = lock(&self.0);
        let found = entries.iter().rposition(|entry| entry.0 == hash && is_key(&entry.1));
        let entry =
            found.map_or_else(|| (hash, key(), SharedEntry::default()), |at| entries.remove(at));
        let shared: SharedEntry<T> = Arc::clone(&entry.2);
        entries.push(entry);
        let evicted = (entries.len() > CAPACITY).then(|| entries.remove(0));
        // Unloading may wait for the device, so the lock goes first.
        drop(entries);
        drop(evicted);
        shared
    }
}

static MODULES: LruCache<(Device, Dataflow, KernelVariant), Arc<LoadedModule>> =
    LruCache(Mutex::new(Vec::new()));

/// The kernel for a dataflow on a GPU, and whether it had to be compiled now.
pub(super) fn module(
    device: &Device,
    dataflow: &Dataflow,
    variant: &KernelVariant,
) -> Result<(Arc<LoadedModule>, bool)> {
    let entry = MODULES.entry(
        FxBuildHasher.hash_one((dataflow, variant)),
        |key| (&key.0, &key.1, &key.2) == (device, dataflow, variant),
        || (device.clone(), dataflow.clone(), variant.clone()),
    );
    get_or_load(&entry, || {
        let variant = variant.trimmed(dataflow);
        LoadedModule::load(
            device,
            &ptx::module(dataflow, &variant),
            ptx::entries(&variant),
            Some(variant),
        )
    })
}

static TILED: LruCache<(Device, TiledVariant), Arc<LoadedModule>> =
    LruCache(Mutex::new(Vec::new()));

/// An operation's own kernel on a GPU, and whether it had to be compiled now.
pub(super) fn tiled(device: &Device, variant: TiledVariant) -> Result<(Arc<LoadedModule>, bool)> {
    let entry = TILED.entry(
        FxBuildHasher.hash_one(&variant),
        |key| (&key.0, &key.1) == (device, &variant),
        || (device.clone(), variant.clone()),
    );
    get_or_load(&entry, || {
        let module: LoadedModule =
            LoadedModule::load(device, &variant.module(), &[TILED_ENTRY], None)?;
        device
            .gpu("compiling")?
            .allow_shared_bytes(module.functions[0], variant.kernel.shared_bytes)?;
        Ok(module)
    })
}

fn get_or_load(
    entry: &SharedEntry<Arc<LoadedModule>>,
    load: impl FnOnce() -> Result<LoadedModule>,
) -> Result<(Arc<LoadedModule>, bool)> {
    match &mut *lock(entry) {
        Some(module) => Ok((Arc::clone(module), false)),
        empty => Ok((Arc::clone(empty.insert(Arc::new(load()?))), true)),
    }
}

/// The modules that one job has launched from. They must not be unloaded while it runs.
#[derive(Default)]
pub(crate) struct InUse(Mutex<KeptModules>);

#[derive(Default)]
struct KeptModules {
    kept: Vec<Arc<LoadedModule>>,
    newly_compiled: usize,
}

impl InUse {
    pub(super) fn keep(&self, (module, is_new): (Arc<LoadedModule>, bool)) -> Arc<LoadedModule> {
        let KeptModules { kept, newly_compiled } = &mut *lock(&self.0);
        *newly_compiled += usize::from(is_new);
        if !kept.iter().any(|known| Arc::ptr_eq(known, &module)) {
            kept.push(Arc::clone(&module));
        }
        module
    }

    /// How many of the modules had to be compiled.
    pub fn new_kernels(&self) -> usize {
        lock(&self.0).newly_compiled
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_is_bounded_and_keeps_what_is_in_use() {
        let cache: LruCache<usize, ()> = LruCache(Mutex::default());
        // Equal hashes must not be taken for equal keys.
        let is_new =
            |key: usize| lock(&cache.entry(0, |&known| known == key, || key)).replace(()).is_none();
        assert!(is_new(0));
        assert!((1..3 * CAPACITY).all(|key| is_new(key) && !is_new(0)));
        assert_eq!(lock(&cache.0).len(), CAPACITY);
        assert!(is_new(1));
    }
}
