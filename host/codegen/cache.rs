//! The kernels that have been compiled, shared by all engines of the process.
//!
//! Asking for a module does not compile it. So an evaluation can first learn all of its modules, and then have
//! them compiled side by side.

use super::ptx::{self, TILED_ENTRY, TiledVariant};
use super::variant::KernelVariant;
use crate::backend::cpu::cores;
use crate::backend::{FunctionId, Gpu, ModuleId};
use crate::job::Dataflow;
use crate::sync::lock;
use crate::{Device, Result};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex, OnceLock};

/// Beyond this many modules, the cache lets go of the one that was asked for longest ago. A replay still holds its own.
const CAPACITY: usize = 256;

/// The driver's compiler runs on the calling thread, so a thread that compiles gets the stack of a main thread.
const COMPILER_STACK: usize = 8 << 20;

/// The kernels of one dataflow or one operation. Whoever launches them holds the module until they have run.
pub(crate) struct Module {
    device: Device,
    source: Source,
    loaded: OnceLock<(ModuleId, Vec<FunctionId>)>,
    /// This lock is held while the driver compiles, so that threads which want one new module compile it once.
    compiling: Mutex<()>,
}

#[allow(clippy::large_enum_variant, reason = "a module is made once, and never moved")]
enum Source {
    /// The variant that is `compiled` may have a smaller tile than the one that was `asked` for.
    Dataflow {
        dataflow: Dataflow,
        asked: KernelVariant,
        compiled: KernelVariant,
    },
    Tiled(TiledVariant),
}

static MODULES: LruCache<Module> = LruCache(Mutex::new(Vec::new()));

impl Module {
    /// The module for a dataflow on a GPU.
    pub(super) fn of_dataflow(
        device: &Device,
        dataflow: &Dataflow,
        variant: &KernelVariant,
    ) -> Arc<Self> {
        let is_it = |module: &Self| {
            module.device == *device
                && matches!(&module.source, Source::Dataflow { dataflow: own, asked, .. } if (asked, own) == (variant, dataflow))
        };
        MODULES.entry(is_it, || {
            let (asked, compiled): (KernelVariant, KernelVariant) =
                (variant.clone(), variant.trimmed(dataflow));
            Self::new(device, Source::Dataflow { dataflow: dataflow.clone(), asked, compiled })
        })
    }

    /// The module of an operation's own kernel on a GPU.
    pub(super) fn of_operation(device: &Device, variant: &TiledVariant) -> Arc<Self> {
        let is_it = |module: &Self| {
            module.device == *device
                && matches!(&module.source, Source::Tiled(own) if own == variant)
        };
        MODULES.entry(is_it, || Self::new(device, Source::Tiled(variant.clone())))
    }

    fn new(device: &Device, source: Source) -> Self {
        Self { device: device.clone(), source, loaded: OnceLock::new(), compiling: Mutex::new(()) }
    }

    pub(super) fn variant(&self) -> &KernelVariant {
        match &self.source {
            Source::Dataflow { compiled, .. } => compiled,
            Source::Tiled(tiled) => &tiled.variant,
        }
    }

    /// The module's kernels, and whether this call had to compile them.
    fn compile(&self) -> Result<(&[FunctionId], bool)> {
        // A stream's callback gets its error here, and so never waits for the driver.
        let gpu: &dyn Gpu = self.device.gpu("compiling")?;
        let _alone = lock(&self.compiling);
        if let Some((_, functions)) = self.loaded.get() {
            return Ok((functions, false));
        }
        let loaded: (ModuleId, Vec<FunctionId>) = match &self.source {
            Source::Dataflow { dataflow, compiled, .. } => {
                gpu.load_module(&ptx::module(dataflow, compiled), ptx::entries(compiled))?
            }
            Source::Tiled(tiled) => {
                let (id, functions) = gpu.load_module(&tiled.module(), &[TILED_ENTRY])?;
                gpu.allow_shared_bytes(functions[0], tiled.kernel.shared_bytes)
                    // SAFETY: no function of the module has left this call.
                    .inspect_err(|_| unsafe { gpu.unload_module(id) })?;
                (id, functions)
            }
        };
        Ok((&self.loaded.get_or_init(|| loaded).1, true))
    }
}

impl Drop for Module {
    fn drop(&mut self) {
        let Some(&(id, _)) = self.loaded.get() else { return };
        self.device.release(move |_, backend| {
            if let Some(gpu) = backend.as_gpu() {
                // SAFETY: nothing holds the module any more, so nothing runs or will launch its
                // kernels.
                unsafe { gpu.unload_module(id) };
            }
        });
    }
}

/// Runs `work`, while other threads compile those of `modules` that are new. Returns how many those threads compiled.
///
/// The threads only get ahead of `work`. It compiles whatever it needs and they have not begun, and so it also meets
/// any error that they met.
pub(crate) fn while_compiling<'a, R>(
    modules: impl Iterator<Item = &'a Arc<Module>>,
    work: impl FnOnce() -> R,
) -> (R, usize) {
    let mut new: Vec<&Arc<Module>> = Vec::new();
    for module in modules.filter(|module: &&Arc<Module>| module.loaded.get().is_none()) {
        if !new.iter().any(|known: &&Arc<Module>| Arc::ptr_eq(known, module)) {
            new.push(module);
        }
    }
    // A single module gains nothing from a thread, which can slow a large job by several milliseconds. A stream's
    // callback may not use the device, and must not have other threads do so for it.
    if new.len() < 2 || new[0].device.backend().is_err() {
        return (work(), 0);
    }
    let (next, compiled): (AtomicUsize, AtomicUsize) = Default::default();
    let compile_the_rest = || {
        while let Some(module) = new.get(next.fetch_add(1, Relaxed)) {
            compiled.fetch_add(module.compile().is_ok_and(|(_, is_new)| is_new).into(), Relaxed);
        }
    };
    let result: R = std::thread::scope(|scope| {
        for _ in 0..new.len().min(cores()) {
            drop(
                std::thread::Builder::new()
                    .stack_size(COMPILER_STACK)
                    .spawn_scoped(scope, compile_the_rest),
            );
        }
        work()
    });
    (result, compiled.into_inner())
}

/// The most recently used entry comes last. A linear search from there takes less time than a hash of a long dataflow.
struct LruCache<T>(Mutex<Vec<Arc<T>>>);

impl<T> LruCache<T> {
    /// The entry that passes `is_it`. If there is none, `make` makes it.
    fn entry(&self, is_it: impl Fn(&T) -> bool, make: impl FnOnce() -> T) -> Arc<T> {
        let mut entries = lock(&self.0);
        let found: Option<usize> = entries.iter().rposition(|entry: &Arc<T>| is_it(entry));
        let entry: Arc<T> = found.map_or_else(|| Arc::new(make()), |at: usize| entries.remove(at));
        entries.push(Arc::clone(&entry));
        let evicted = (entries.len() > CAPACITY).then(|| entries.remove(0));
        // Unloading may wait for the device, so the lock goes first.
        drop(entries);
        drop(evicted);
        entry
    }
}

/// The modules that some work has launched from. They must not be unloaded while it runs.
#[derive(Default)]
pub(crate) struct InUse(Mutex<KeptModules>);

#[derive(Default)]
struct KeptModules {
    kept: Vec<Arc<Module>>,
    newly_compiled: usize,
}

impl InUse {
    /// Keeps `module`, and returns its kernel with this number, which is compiled if need be.
    pub fn function(&self, module: &Arc<Module>, entry: usize) -> Result<FunctionId> {
        let (functions, is_new): (&[FunctionId], bool) = module.compile()?;
        let KeptModules { kept, newly_compiled } = &mut *lock(&self.0);
        *newly_compiled += usize::from(is_new);
        if !kept.iter().any(|known: &Arc<Module>| Arc::ptr_eq(known, module)) {
            kept.push(Arc::clone(module));
        }
        Ok(functions[entry])
    }

    /// How many of the modules had to be compiled.
    pub fn new_kernels(&self) -> usize {
        lock(&self.0).newly_compiled
    }

    pub fn into_modules(self) -> Vec<Arc<Module>> {
        std::mem::take(&mut lock(&self.0).kept)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_is_bounded_and_keeps_what_is_in_use() {
        let cache: LruCache<usize> = LruCache(Mutex::default());
        let is_new = |key: usize| {
            let mut was_made = false;
            let make = || {
                was_made = true;
                key
            };
            assert_eq!(*cache.entry(|&known| known == key, make), key);
            was_made
        };
        assert!(is_new(0));
        assert!((1..3 * CAPACITY).all(|key| is_new(key) && !is_new(0)));
        assert_eq!(lock(&cache.0).len(), CAPACITY);
        assert!(is_new(1));
    }
}
