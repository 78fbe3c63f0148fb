//! One or more opened arrays that read as one. Several are joined along an axis, like a year of daily files.

use super::chunked::{Addresses, Selection, piece_of};
use super::dtype::Dtype;
use super::opened::{Description, Opened};
use super::shape::format_shape;
use crate::job::{NamedAxis, Operand, Request, Store};
use crate::{Error, Result};
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Instant;

/// A cache keeps whole boxes that hold a chunk of any part. If the chunks differ in shape, such a box may have these bytes.
const MOST_COMMON_CHUNK: usize = 32 << 20;

#[derive(Clone)]
pub(crate) struct Joined {
    /// The arrays, in order. There is at least one, and each keeps its own packing.
    pub parts: Arc<[Opened]>,
    /// The axis along which the parts follow each other. It means nothing if there is only one.
    axis: usize,
    pub shape: Vec<usize>,
}

impl From<Opened> for Joined {
    fn from(array: Opened) -> Self {
        Self { shape: array.operand.shape.clone(), parts: [array].into(), axis: 0 }
    }
}

impl Joined {
    /// Joins `arrays` along `axis`. If that `is_new`, each array first gets an axis of one element there.
    pub fn new<'a>(
        arrays: impl Iterator<Item = &'a Self>,
        axis: usize,
        is_new: bool,
    ) -> Result<Self> {
        let mut parts: Vec<Opened> = Vec::new();
        for array in arrays {
            let Opened { name, .. } = array.first();
            if axis >= array.shape.len() + usize::from(is_new) {
                let shape: String = format_shape(&array.shape);
                let cure: &str = "choose another, or stack the files along a new axis";
                return Err(Error::file(
                    name,
                    format!("its shape {shape} has no axis {axis}; {cure}"),
                ));
            } else if array.parts.len() > 1 && (is_new || array.axis != axis) {
                let problem: &str =
                    "it is joined along another axis already; join lazy arrays instead";
                return Err(Error::file(name, problem));
            }
            let with_axis =
                |part: &Opened| if is_new { with_new_axis(part, axis) } else { part.clone() };
            parts.extend(array.parts.iter().map(with_axis));
        }
        let Some(first) = parts.first() else {
            return Err(Error::invalid("list of files", "it is empty; name at least one"));
        };
        let mut shape: Vec<usize> = first.operand.shape.clone();
        for part in &parts[1..] {
            check_alike(first, part, axis)?;
            shape[axis] = shape[axis].saturating_add(part.operand.shape[axis]);
        }
        Addresses::new(&shape, first.values_dtype().size(), &first.name)?;
        Ok(Self { parts: parts.into(), axis, shape })
    }

    pub fn first(&self) -> &Opened {
        &self.parts[0]
    }

    /// Returns the same array as it is stored, with no scale, offset or mask applied.
    pub fn raw(&self) -> Self {
        let raw = |part: &Opened| Opened { packing: Ok(None), ..part.clone() };
        Self { parts: self.parts.iter().map(raw).collect(), ..self.clone() }
    }

    /// Returns the array as an operand with elements of type `wanted`.
    pub fn read_as(&self, wanted: Dtype) -> Result<Operand> {
        let operand: Operand = match &self.parts[..] {
            [only] => only.read_as(wanted)?,
            _ => self.joined_as(wanted)?,
        };
        let names: &[Option<String>] = &self.first().description.dimensions;
        let named = |(axis, name): (usize, &Option<String>)| {
            let parts: &[Opened] = if axis == self.axis { &self.parts } else { &self.parts[..1] };
            let arrays = parts.iter().map(|part: &Opened| part.name.clone()).collect();
            Some(NamedAxis { name: name.clone()?, arrays })
        };
        let dimensions = (!names.is_empty()).then(|| names.iter().enumerate().map(named).collect());
        Ok(Operand { dimensions, ..operand })
    }

    fn joined_as(&self, wanted: Dtype) -> Result<Operand> {
        let (mut parts, mut end): (Vec<JoinedPart>, usize) = (Vec::new(), 0);
        let (mut chunk, mut largest): (Option<Vec<usize>>, usize) = (None, 0);
        for part in self.parts.iter() {
            // Integers that are packed in different ways would mean different things side by side.
            if wanted.is_integer() && part.packing != self.first().packing {
                let first: std::path::Display<'_> = self.first().name.display();
                let problem: String =
                    format!("it is packed otherwise than {first}; read both as floats");
                return Err(Error::file(&part.name, problem));
            }
            let array: Operand = part.read_as(wanted)?;
            let own: Option<Vec<usize>> = array.stored_chunk();
            let larger =
                |a: Vec<usize>, b: Vec<usize>| a.iter().zip(b).map(|(&a, b)| a.max(b)).collect();
            chunk = chunk.into_iter().chain(own.clone()).reduce(larger);
            let bytes = |sides: &Option<Vec<usize>>| {
                sides
                    .iter()
                    .flatten()
                    .fold(array.size, |bytes: usize, &len| bytes.saturating_mul(len))
            };
            largest = largest.max(bytes(&own));
            if bytes(&chunk) > MOST_COMMON_CHUNK.max(2 * largest) {
                let problem: &str = "its chunks lie across those of the files before it; load the two kinds apart, and `concatenate` them";
                return Err(Error::file(&part.name, problem));
            }
            let range: Range<usize> = end..end + array.shape[self.axis];
            end = range.end;
            let chunk_len: Option<usize> = own.map(|own: Vec<usize>| own[self.axis]);
            parts.push(JoinedPart { array, range, chunk_len, is_read: AtomicBool::new(false) });
        }
        let addresses: Addresses = Addresses::new(&self.shape, wanted.size(), &self.first().name)?;
        Ok(addresses.operand(Arc::new(JoinedStore {
            addresses: addresses.clone(),
            axis: self.axis,
            parts,
            chunk,
        })))
    }
}

fn with_new_axis(part: &Opened, axis: usize) -> Opened {
    let mut part: Opened = part.clone();
    let Description { dimensions, chunks, .. } = &mut part.description;
    part.operand.shape.insert(axis, 1);
    part.operand.strides.insert(axis, 0);
    chunks.iter_mut().for_each(|chunk: &mut Vec<usize>| chunk.insert(axis, 1));
    if !dimensions.is_empty() {
        dimensions.insert(axis, None);
    }
    part
}

/// Refuses to join `part` to `first` along `axis` if its values would not mean the same.
fn check_alike(first: &Opened, part: &Opened, axis: usize) -> Result<()> {
    let [theirs, ours]: [&[usize]; 2] = [&first.operand.shape, &part.operand.shape];
    let is_same_length = |other: usize| other == axis || theirs[other] == ours[other];
    let dimensions = |array: &Opened| {
        let names = array.description.dimensions.iter().map(|name| name.as_deref().unwrap_or("_"));
        Some(Vec::from_iter(names).join(", ")).filter(|list: &String| !list.is_empty())
    };
    let differing = |what: &str, of: &dyn Fn(&Opened) -> Option<String>| {
        let (theirs, ours): (String, String) = of(first).zip(of(part)).filter(|(a, b)| a != b)?;
        Some(format!("it has the {what} {ours:?}, and {} has {theirs:?}", first.name.display()))
    };
    let problem: Option<String> = if theirs.len() == ours.len()
        && (0..ours.len()).all(is_same_length)
    {
        differing("dtype", &|array: &Opened| Some(array.values_dtype().to_string()))
            .or_else(|| differing("dimensions", &dimensions))
            .or_else(|| differing("units", &|array: &Opened| array.description.units.clone()))
    } else {
        differing("shape", &|array: &Opened| Some(format_shape(&array.operand.shape)))
            .map(|problem: String| format!("{problem}, which cannot be joined along axis {axis}"))
    };
    let cure: &str = "leave it out, or convert the arrays one by one and `concatenate` them";
    problem.map_or(Ok(()), |problem: String| {
        Err(Error::file(&part.name, format!("{problem}; {cure}")))
    })
}

struct JoinedStore {
    addresses: Addresses,
    axis: usize,
    parts: Vec<JoinedPart>,
    /// A box that holds a chunk of any part, unless none has chunks.
    chunk: Option<Vec<usize>>,
}

struct JoinedPart {
    array: Operand,
    /// The indices that the part has along the joined axis.
    range: Range<usize>,
    /// The length of its chunks along that axis.
    chunk_len: Option<usize>,
    /// Whether any of it has been read. A slice of a thousand files checks only those that it has used.
    is_read: AtomicBool,
}

impl JoinedStore {
    fn part_at(&self, index: usize) -> &JoinedPart {
        &self.parts[self.parts.partition_point(|part: &JoinedPart| part.range.end <= index)]
    }

    fn stores_read(&self) -> impl Iterator<Item = &dyn Store> {
        let read = self.parts.iter().filter(|part: &&JoinedPart| part.is_read.load(Relaxed));
        read.filter_map(|part: &JoinedPart| part.array.store.as_deref())
    }
}

impl Store for JoinedStore {
    fn read(&self, request: Request<'_>, packed: &mut [u8]) -> Result<()> {
        let piece_at = |axis: usize, index: usize| match axis == self.axis {
            true => self.part_at(index).range.clone(),
            false => 0..usize::MAX,
        };
        let selections: Vec<Selection> = self.addresses.selections(request);
        for (region, mut selection) in
            selections.iter().flat_map(|all: &Selection| all.split(piece_at))
        {
            let part: &JoinedPart = self.part_at(region[self.axis].start);
            part.is_read.store(true, Relaxed);
            selection.along[self.axis].0.first -= part.range.start;
            selection.read_from(&part.array, packed)?;
        }
        Ok(())
    }

    fn steps_in_chunk(&self, stride: usize) -> Option<usize> {
        self.chunk.as_ref().map(|chunk: &Vec<usize>| self.addresses.steps_in(chunk, stride))
    }

    /// The chunks start afresh with each part.
    fn chunk_at(&self, stride: usize, index: usize) -> Option<Range<usize>> {
        let chunk: &[usize] = self.chunk.as_ref()?;
        (self.addresses.step_of(stride) == Some((self.axis, 1))).then(|| {
            let part: &JoinedPart = self.part_at(index);
            piece_of(&part.range, part.chunk_len.unwrap_or(chunk[self.axis]), index)
        })
    }

    fn verbs(&self) -> [&'static str; 2] {
        self.parts[0].array.store.as_deref().expect("a part is in a store").verbs()
    }

    fn check_unchanged(&self, since: Instant) -> Result<()> {
        self.stores_read().try_for_each(|store: &dyn Store| store.check_unchanged(since))
    }

    fn compare_checksums(&self) -> Result<()> {
        self.stores_read().try_for_each(Store::compare_checksums)
    }
}
