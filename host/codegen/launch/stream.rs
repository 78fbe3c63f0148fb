//! Where a chunk's launches go, and a GPU's launch before its kernel has been compiled.

use crate::Result;
use crate::backend::{Command, FunctionId, Launch, Parameters};
use crate::codegen::cache::{InUse, Module};
use crate::codegen::parameters::{ParameterLayout, Words};
use crate::codegen::variant::PortVariant;
use crate::job::TableField;
use std::ops::Range;
use std::sync::Arc;

/// A chunk's stream.
pub(crate) trait Enqueue {
    /// # Safety
    /// The memory that `command` names must stay valid, and free of races, until the command has run.
    unsafe fn now(&self, command: Command) -> Result<()>;

    /// Compiles the launch's kernel if need be, keeps that `in_use`, and enqueues the launch.
    ///
    /// # Safety
    /// The launch must meet the conditions of [`now`](Self::now), and `in_use` outlive it.
    unsafe fn launch(&self, launch: JoinedLaunch, in_use: &InUse) -> Result<()> {
        let function: FunctionId = in_use.function(&launch.module, launch.entry)?;
        // SAFETY: this method asks the same of the launch as `now` does.
        unsafe { self.now(Command::Launch(launch.with(function))) }
    }

    /// What `act` enqueues comes after the turns of all earlier chunks. Each chunk of a job with
    /// accumulators must take just one turn, and touch the accumulators only during that turn.
    fn in_turn(&self, act: &dyn Fn() -> Result<()>) -> Result<()>;
}

/// A launch of a kernel that is joined from pieces.
pub(crate) struct JoinedLaunch {
    pub module: Arc<Module>,
    /// The kernel's position in its module.
    pub entry: usize,
    pub grid: [u32; 3],
    pub block: [u32; 3],
    pub shared_bytes: u32,
    /// The kernel's one parameter, which starts as the [`ParameterLayout`] of the module's variant says.
    pub words: Words,
}

impl JoinedLaunch {
    /// The launch that the driver takes, given the kernel's compiled `function`.
    pub fn with(&self, function: FunctionId) -> Launch {
        let Self { grid, block, shared_bytes, .. } = *self;
        Launch {
            function,
            grid,
            block,
            shared_bytes,
            parameters: Parameters::of_words(&self.words),
        }
    }

    /// The positions of the words that hold addresses, and of those that hold the job's constants. No other word
    /// depends on either, if the launch carries the constants.
    pub fn addresses_and_constants(&self) -> (Vec<usize>, Range<usize>) {
        let variant = self.module.variant();
        let (layout, mut addresses): (ParameterLayout, Vec<usize>) =
            (ParameterLayout::new(variant), Vec::new());
        for (port, kind) in variant.ports.iter().enumerate() {
            match kind {
                PortVariant::Elements(_) | PortVariant::Window(_) => {
                    addresses.push(layout.first(port))
                }
                PortVariant::Table => addresses.extend(
                    [TableField::First, TableField::Fault].map(|field| layout.table(port, field)),
                ),
                PortVariant::Index(_) => {}
            }
        }
        let constants: usize =
            if variant.has_constants_in_launch { variant.constant_words } else { 0 };
        (addresses, layout.constant(0)..layout.constant(constants))
    }
}
