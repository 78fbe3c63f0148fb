//! A recording: each span of time that a stream or a thread spent on one thing.

use crate::DeviceInfo;
use std::fmt;
use std::ops::Range;
use std::time::Duration;

/// A kind of work.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Stage {
    /// A host thread packs a chunk into pinned memory.
    Gather,
    /// A copy to the device.
    Upload,
    /// A kernel, or other work inside the device: a fill, a copy, a graph.
    Kernel,
    /// A copy to the host.
    Download,
    /// A host thread unpacks a chunk from pinned memory.
    Scatter,
    /// A host closure in stream order.
    Callback,
}

impl Stage {
    pub(super) const ALL: [Self; 6] =
        [Self::Gather, Self::Upload, Self::Kernel, Self::Download, Self::Scatter, Self::Callback];

    pub(super) fn is_copy(self) -> bool {
        matches!(self, Self::Upload | Self::Download)
    }

    pub(super) fn is_staging(self) -> bool {
        matches!(self, Self::Gather | Self::Scatter)
    }
}

impl fmt::Display for Stage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Gather => "gather",
            Self::Upload => "upload",
            Self::Kernel => "kernel",
            Self::Download => "download",
            Self::Scatter => "scatter",
            Self::Callback => "callback",
        })
    }
}

/// One piece of work.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Span {
    /// Its kind.
    pub stage: Stage,
    /// The kernel's name, or the stage's. With a file, a gather is called `read` or `decode`, and a
    /// scatter `write` or `encode`.
    pub name: &'static str,
    /// Its device's place in [`Timeline::devices`].
    pub device: usize,
    /// Its stream, counted from 0 across all devices.
    pub stream: usize,
    /// The host thread that ran a gather or scatter, counted from 0 across all devices.
    pub thread: Option<usize>,
    /// Its chunk, in an engine's job.
    pub chunk: Option<usize>,
    /// The bytes that it moved or worked on.
    pub bytes: usize,
    /// Whether it is a copy from or to ordinary memory.
    pub pageable: bool,
    /// From when its stream reached it until it ended, counted from the start of the recording.
    /// That includes any time in which it queued for an engine that another stream was using,
    /// or in which a reduction waited for the chunk before.
    pub time: Range<Duration>,
}

impl Span {
    pub(super) fn uses_file(&self) -> bool {
        self.stage.is_staging() && matches!(self.name, "read" | "write" | "decode" | "encode")
    }
}

/// The measured work of an engine's job or a scope.
#[derive(Clone, Debug)]
pub struct Timeline {
    pub(super) devices: Vec<DeviceInfo>,
    pub(super) spans: Vec<Span>,
    /// Whether its kernels are known to do next to nothing. Times cannot tell: a GPU does a hundred
    /// operations on an element in the time that it takes to fetch it.
    pub(super) is_light: bool,
}

impl Timeline {
    pub(crate) fn new(devices: Vec<DeviceInfo>, mut spans: Vec<Span>) -> Self {
        spans.sort_by_key(|span| span.time.start);
        Self { devices, spans, is_light: false }
    }

    pub(crate) fn light_if(self, is_light: bool) -> Self {
        Self { is_light, ..self }
    }

    /// Adds a recording that began `later`, after so many `chunks`.
    pub(crate) fn append(&mut self, other: Self, later: Duration, chunks: usize) {
        self.is_light = (self.is_light || self.spans.is_empty()) && other.is_light;
        self.spans.extend(other.spans.into_iter().map(|span| Span {
            time: span.time.start + later..span.time.end + later,
            chunk: span.chunk.map(|chunk| chunk + chunks),
            ..span
        }));
    }

    /// The devices that took part.
    pub fn devices(&self) -> &[DeviceInfo] {
        &self.devices
    }

    /// All work, by its start.
    pub fn spans(&self) -> &[Span] {
        &self.spans
    }

    /// From the first start to the last end.
    pub(super) fn extent(&self) -> Range<Duration> {
        let start = self.spans.first().map_or(Duration::ZERO, |span| span.time.start);
        start..self.spans.iter().map(|span| span.time.end).fold(start, Duration::max)
    }
}
