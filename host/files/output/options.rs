//! What a user may choose about a new Zarr array.

use crate::job::NamedAxis;
use crate::{Error, Result};

/// The chunks, the dimension names and the attributes of a new Zarr array. Other formats have none of these.
///
/// ```no_run
/// use ndstream::{Device, Engine, SaveOptions, ndarray::Ix3};
///
/// let engine = Engine::new(&Device::best()?)?;
/// let frames = engine.load::<f32, Ix3>("scan.h5:entry/frames")?;
/// let options = SaveOptions::new().chunks([usize::MAX, 32, 32]).dimensions(["time", "y", "x"]);
/// frames.save_with("scan.zarr:series", &options)?;
/// # Ok::<(), ndstream::Error>(())
/// ```
#[derive(Clone, Debug, Default)]
#[cfg_attr(not(feature = "zarr"), allow(dead_code))]
pub struct SaveOptions {
    pub(in crate::files) chunks: Option<Vec<usize>>,
    pub(in crate::files) dimensions: Option<Vec<String>>,
    pub(in crate::files) attributes: Vec<(String, String)>,
    /// The names that the array's axes have in its sources.
    pub(in crate::files) inherited: Vec<Option<NamedAxis>>,
}

impl SaveOptions {
    /// The defaults: chunks of up to 2 MiB that span the inner axes, and the names that the axes have in the
    /// files which the array is computed from.
    pub fn new() -> Self {
        Self::default()
    }

    /// The shape of a chunk. A length past that of the array, such as `usize::MAX`, means the whole axis.
    #[must_use]
    pub fn chunks(self, shape: impl IntoIterator<Item = usize>) -> Self {
        Self { chunks: Some(shape.into_iter().collect()), ..self }
    }

    /// The name of each axis, by which xarray lines the array up with the others of its group.
    #[must_use]
    pub fn dimensions(self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { dimensions: Some(names.into_iter().map(Into::into).collect()), ..self }
    }

    /// Sets an attribute to a text, such as `units` to `K`.
    #[must_use]
    pub fn attribute(mut self, name: impl Into<String>, text: impl Into<String>) -> Self {
        self.attributes.push((name.into(), text.into()));
        self
    }

    pub(crate) fn inheriting(&self, inherited: Vec<Option<NamedAxis>>) -> Self {
        Self { inherited, ..self.clone() }
    }

    /// Refuses any choice, for an output that is not Zarr.
    pub(in crate::files) fn check_unused(&self) -> Result<()> {
        let problem: &str = "only Zarr has chunks, dimension names and attributes; end the name in .zarr, or leave them out";
        if self.chunks.is_none() && self.dimensions.is_none() && self.attributes.is_empty() {
            Ok(())
        } else {
            Err(Error::invalid("output", problem))
        }
    }

    /// Refuses choices that do not suit an array of `shape`.
    #[cfg(feature = "zarr")]
    pub(in crate::files) fn check(&self, shape: &[usize]) -> Result<()> {
        let rank: usize = shape.len();
        if let Some(chunks) =
            self.chunks.as_ref().filter(|chunks| chunks.len() != rank || chunks.contains(&0))
        {
            let problem: String = format!(
                "{chunks:?} does not suit the shape {shape:?}; give {rank} lengths above 0"
            );
            return Err(Error::invalid("chunks", problem));
        }
        let is_bad = |names: &&Vec<String>| {
            let is_unfit =
                |(axis, name): (usize, &String)| name.is_empty() || names[..axis].contains(name);
            names.len() != rank || names.iter().enumerate().any(is_unfit)
        };
        self.dimensions.as_ref().filter(is_bad).map_or(Ok(()), |names: &Vec<String>| {
            let problem: String =
                format!("{names:?} does not suit the shape {shape:?}; give {rank} different names");
            Err(Error::invalid("dimension names", problem))
        })
    }
}
