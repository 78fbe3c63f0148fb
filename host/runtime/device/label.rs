//! How an operation is shown.

use crate::timeline::Stage;

/// How an operation appears in timelines and DOT files.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Label {
    pub stage: Stage,
    pub name: &'static str,
    pub bytes: usize,
    /// Whether it copies to or from ordinary memory. Only recorded scopes find out.
    pub pageable: bool,
}

impl Label {
    pub const CALLBACK: Self = Self::new(Stage::Callback, "callback", 0);

    pub const fn new(stage: Stage, name: &'static str, bytes: usize) -> Self {
        Self { stage, name, bytes, pageable: false }
    }
}
