//! The error type, and the causes that it can hold.

use super::partial::PartialOutput;
use std::fmt;
use std::io;
use std::path::{Path, PathBuf};

/// The result of a call into this crate.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What went wrong. Each message names the cause, and the cure where there is one.
#[derive(Clone, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each variant's text explains its fields")]
pub enum Error {
    /// A GPU was asked for, and there is none to use.
    #[error("no usable GPU: {reason}")]
    #[non_exhaustive]
    NoGpu { reason: String },

    /// The driver, or the CPU device in its place, refused or failed an operation.
    #[error(transparent)]
    Driver(Box<DriverError>),

    /// An engine's job failed part of the way. All of its streams have been drained.
    #[error("{cause}; {output}")]
    #[non_exhaustive]
    Interrupted { cause: Box<Error>, output: Box<PartialOutput> },

    /// Arrays that must agree in shape do not. Nothing was written.
    #[error("shape {found:?} does not fit shape {expected:?}: {rule}")]
    #[non_exhaustive]
    ShapeMismatch { expected: Vec<usize>, found: Vec<usize>, rule: &'static str },

    /// A setting or argument cannot work. Nothing was written.
    #[error("invalid {name}: {problem}")]
    #[non_exhaustive]
    Invalid { name: &'static str, problem: String },

    /// An operation on lazy arrays cannot take the dtypes, the shapes or the numbers of its operands.
    #[error("{problem}")]
    #[non_exhaustive]
    BadOperand { problem: String },

    /// A range does not lie within its array.
    #[error("the range {start}..{stop} is not within 0..{len}")]
    #[non_exhaustive]
    OutOfRange { start: usize, stop: usize, len: usize },

    /// An operation on flat memory was given a strided view.
    #[error(
        "the array is not contiguous in row-major order: use an `Engine`, which takes any view"
    )]
    NotContiguous,

    /// Objects of two devices were mixed.
    #[error("the {what} belongs to another device: create it on the device that uses it")]
    #[non_exhaustive]
    WrongDevice { what: &'static str },

    /// A callback tried to use a device.
    #[error("a stream callback cannot use a device: send a message to a thread that can")]
    InCallback,

    /// A per-thread default stream was used by another thread.
    #[error("a per-thread stream works only on its own thread: use `Device::stream` to share one")]
    WrongThread,

    /// A stream was used after the scope that it was lent to had ended.
    #[error("the stream's scope has ended: enqueue the work before its closure returns")]
    ScopeEnded,

    /// The host and the device, or two host accesses, would use the same elements at once.
    #[error(
        "the host is using these elements: drop the guard from `read` or `write`, or let the engine's job end"
    )]
    HostBusy,

    /// Two nodes of a graph would use the same memory in no fixed order.
    #[error(
        "graph nodes {first} and {second} would race on the same memory: order them with `Capture::join`"
    )]
    #[non_exhaustive]
    Race { first: usize, second: usize },

    /// An executable graph cannot take the update. It still runs as it did.
    #[error("the graph cannot be updated, because {0}: instantiate the new graph instead")]
    GraphUpdate(UpdateRefusal),

    /// A kernel's PTX does not suit its declaration, the GPU or the driver.
    #[error("the kernel `{entry}` cannot be loaded: {problem}")]
    #[non_exhaustive]
    BadKernel { entry: &'static str, problem: String },

    /// An interprocess handle cannot be opened.
    #[error("bad interprocess handle: {problem}")]
    #[non_exhaustive]
    BadHandle { problem: &'static str },

    /// A closure given to `map` or a reduction cannot be turned into a program.
    #[error("the closure cannot run: {problem}")]
    #[non_exhaustive]
    BadFormula { problem: String },

    /// A closure or a kernel looked up an index that is not in its table. The device is unharmed.
    #[error("the index {index} is not in a table of {len} elements: clamp it, or give a default")]
    #[non_exhaustive]
    BadIndex { index: i64, len: usize },

    /// A kernel asked for a neighbour beyond the halo that it declares. The device is unharmed.
    #[error("the kernel reaches {steps} steps, past its halo of {halo}: declare a wider one")]
    #[non_exhaustive]
    PastHalo { steps: i64, halo: usize },

    /// A matrix has no such factorisation. `index` is its place in its stack, and is empty for a single matrix.
    #[error("the matrix {}{defect}", if index.is_empty() { String::new() } else { format!("at index {index:?} ") })]
    #[non_exhaustive]
    BadMatrix { index: Vec<usize>, defect: MatrixDefect },

    /// A mean, minimum or maximum of no elements was asked for.
    #[error("an empty array has no {reduction}: check `is_empty` first")]
    #[non_exhaustive]
    Empty { reduction: &'static str },

    /// A file cannot be read or written. `kind` is the system's, `InvalidData` for contents that are
    /// damaged or not supported, and `UnexpectedEof` for a file that has shrunk.
    #[error("{}: {problem}", path.display())]
    #[non_exhaustive]
    File { path: PathBuf, kind: io::ErrorKind, problem: String },

    /// One rank of a cluster has failed, and so all have.
    #[error("rank {rank}: {problem}")]
    #[non_exhaustive]
    OnRank { rank: usize, problem: String },

    /// The device cannot do this.
    #[error("{what} is not supported: {cure}")]
    #[non_exhaustive]
    Unsupported { what: &'static str, cure: &'static str },

    /// The operating system refused a thread or memory.
    #[error("the system refused {what}: {problem}")]
    #[non_exhaustive]
    System { what: &'static str, problem: String },
}

/// Prints the message, because `unwrap` and a failing `main` show the `Debug` form.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl Error {
    /// The driver's error, if that is the cause.
    pub fn driver(&self) -> Option<&DriverError> {
        if let Self::Driver(error) = self.root_cause() { Some(error) } else { None }
    }

    /// What interrupted the job if this is [`Error::Interrupted`], and otherwise the error itself.
    pub fn root_cause(&self) -> &Self {
        if let Self::Interrupted { cause, .. } = self { cause.root_cause() } else { self }
    }

    /// Whether the device is lost until the process restarts.
    pub fn is_sticky(&self) -> bool {
        self.driver().is_some_and(DriverError::is_sticky)
    }

    /// Returns whether the driver has refused a call on the legacy stream because a blocking stream
    /// is capturing.
    pub(crate) fn is_blocked_by_capture(&self) -> bool {
        self.driver().is_some_and(|error| error.code == 906)
    }

    pub(crate) fn is_out_of_memory(&self) -> bool {
        self.driver().is_some_and(|error| error.code == 2)
    }

    pub(crate) fn invalid(name: &'static str, problem: impl Into<String>) -> Self {
        Self::Invalid { name, problem: problem.into() }
    }

    pub(crate) fn operand(problem: impl Into<String>) -> Self {
        Self::BadOperand { problem: problem.into() }
    }

    pub(crate) fn shapes(expected: &[usize], found: &[usize], rule: &'static str) -> Self {
        Self::ShapeMismatch { expected: expected.to_vec(), found: found.to_vec(), rule }
    }

    /// Makes the error for a file whose contents or name cannot be used.
    pub(crate) fn file(path: &Path, problem: impl fmt::Display) -> Self {
        let (path, problem) = (path.to_owned(), problem.to_string());
        Self::File { path, kind: io::ErrorKind::InvalidData, problem }
    }

    pub(crate) fn reading(path: &Path, error: io::Error) -> Self {
        let problem = match error.kind() {
            io::ErrorKind::UnexpectedEof => {
                "it has shrunk since it was opened; let no other program change it".into()
            }
            #[cfg(unix)]
            _ if error.raw_os_error() == Some(libc::EMFILE) => {
                format!("cannot read it: {error}; allow more with `ulimit -n`, or join fewer files")
            }
            _ => format!("cannot read it: {error}"),
        };
        Self::File { path: path.to_owned(), kind: error.kind(), problem }
    }

    pub(crate) fn writing(path: &Path, error: io::Error) -> Self {
        let cure = match error.kind() {
            io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded => {
                "; free some space, or write to another disk"
            }
            _ => "",
        };
        let problem = format!("cannot write it: {error}{cure}");
        Self::File { path: path.to_owned(), kind: error.kind(), problem }
    }

    pub(crate) fn no_thread(error: io::Error) -> Self {
        Self::System {
            what: "a thread",
            problem: format!("{error}; ask for fewer streams or threads"),
        }
    }

    pub(crate) fn from_driver(operation: &'static str, code: u32, name: &str, text: &str) -> Self {
        Self::Driver(Box::new(DriverError {
            operation,
            code,
            name: name.into(),
            text: text.into(),
        }))
    }
}

/// A failure as the CUDA driver reports it. The CPU device uses the same codes.
#[derive(Clone, Debug)]
pub struct DriverError {
    operation: &'static str,
    code: u32,
    name: String,
    text: String,
}

impl DriverError {
    /// What this crate was doing. Work is asynchronous, so earlier work may be at fault.
    pub fn operation(&self) -> &str {
        self.operation
    }

    /// The `CUresult`, such as 2.
    pub fn code(&self) -> u32 {
        self.code
    }

    /// The code's name, such as `CUDA_ERROR_OUT_OF_MEMORY`.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The driver's description.
    pub fn text(&self) -> &str {
        &self.text
    }

    /// Whether every later call on the device fails too.
    pub fn is_sticky(&self) -> bool {
        matches!(self.code, 214 | 220 | 226 | 700 | 702 | 710 | 714..=719 | 721 | 810 | 911)
    }

    fn cure(&self) -> &'static str {
        match self.code {
            _ if self.is_sticky() => "; the device is lost until the process restarts",
            2 => "; free some arrays, or give the engine a smaller budget",
            400 => "; an elapsed time needs two timed events that have been recorded",
            600 => "; synchronize first",
            712 => "; part of the range is pinned already",
            900 | 901 => {
                "; allocate and synchronize outside the capture, or use `CaptureMode::Relaxed`"
            }
            _ => "",
        }
    }
}

impl fmt::Display for DriverError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { operation, code, name, text } = self;
        write!(f, "could not {operation}: {text} ({name}, {code}){}", self.cure())
    }
}

impl std::error::Error for DriverError {}

/// Why a matrix cannot be factorised.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum MatrixDefect {
    /// Elimination has met a pivot that is exactly 0.
    #[error("is singular: use `lstsq` or `pinv`, which take any rank")]
    Singular,
    /// Cholesky's method has met a pivot that is not positive, or is NaN.
    #[error("is not positive definite: replace any NaN in it, and add a multiple of the identity")]
    NotPositiveDefinite,
    /// An element is NaN or infinite.
    #[error("has an element that is NaN or infinite: replace it with a number first")]
    NotFinite,
    /// An iteration has reached its limit.
    #[error("has not converged: scale its rows and columns to about one size")]
    NoConvergence,
}

/// Why an executable graph refused an update.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum UpdateRefusal {
    /// The number of nodes, their order or their dependencies differ.
    #[error("its nodes or their dependencies changed")]
    TopologyChanged,
    /// A node is of another kind.
    #[error("a node changed its kind")]
    NodeKindChanged,
    /// A kernel changed in a way that the driver cannot patch.
    #[error("a node's kernel changed")]
    KernelChanged,
    /// A copy's direction, or another fixed parameter, changed.
    #[error("a node changed a parameter that is fixed, such as a copy's direction")]
    ParametersChanged,
    /// The driver gave another reason, with this number.
    #[error("the driver gave reason {0}")]
    Other(u32),
}
