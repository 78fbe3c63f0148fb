//! Kernels that take one struct, which describes their task.

/// Makes an entry point, and the [`Definition`](crate::handle::Definition) that launches it, from a
/// function for one GPU thread and a function for a whole grid on the CPU. Both take one `$task`.
macro_rules! task_kernel {
    ($definition:ident, $entry:ident, $task:ty, $on_gpu:expr, $on_cpu:expr) => {
        /// # Safety
        /// The task's fields say what must hold.
        #[cfg(any(target_os = "cuda", clippy))]
        #[cfg_attr(target_os = "cuda", cuda_std::kernel)]
        pub unsafe fn $entry(task: $task) {
            // SAFETY: the caller's promise.
            unsafe { $on_gpu(&task) }
        }

        #[doc = concat!("Launches `", stringify!($entry), "`.")]
        #[cfg(not(target_os = "cuda"))]
        pub const $definition: crate::handle::Definition = crate::handle::Definition {
            ptx: crate::PTX,
            entry: stringify!($entry),
            // SAFETY: whoever launches it passes a valid task.
            on_cpu: Some(|mut parameters| unsafe { $on_cpu(&parameters.take::<$task>()) }),
            block: None,
            origin: crate::handle::Origin::Foreign,
        };
    };
}
pub(super) use task_kernel;
