//! What a kernel depends on beside its graph: the few facts about its arrays that are compiled in.

use super::template::Template;
use crate::job::{Formula, Graph, Job, Node, Role};
use crate::plan::{DevicePlan, Tiling};

/// The widest access that a GPU thread has.
pub(super) const VECTOR_BYTES: usize = 16;

/// A kernel has a copy of its graph for each lane. Past this many instructions in all it gets fewer
/// lanes, which compile sooner. So long a graph is not held back by its narrower accesses.
const MOST_INSTRUCTIONS: usize = 1000;

/// Lengths, addresses and strides are not here. They come with each launch.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Form {
    /// A chunk's axes. There is at least one.
    pub rank: usize,
    /// The neighbouring elements of a row that one GPU thread computes: its *group*.
    pub lanes: usize,
    pub ports: Vec<PortForm>,
    /// The place among a chunk's axes of each axis that a read steps along, counted as its steps are.
    pub places: Vec<usize>,
    pub has_constants_in_launch: bool,
    pub constant_words: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum PortForm {
    Elements(Spacing),
    Window(Spacing),
    Table,
}

/// How a port's elements lie along a row.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Spacing {
    Contiguous,
    Repeated,
    Strided,
}

impl PortForm {
    pub fn spacing(self) -> Spacing {
        match self {
            Self::Elements(spacing) | Self::Window(spacing) => spacing,
            Self::Table => Spacing::Repeated,
        }
    }

    pub fn is_window(self) -> bool {
        matches!(self, Self::Window(_))
    }
}

impl Form {
    pub fn new(
        job: &Job<'_>,
        formula: &Formula,
        tiling: &Tiling,
        device_plan: &DevicePlan,
    ) -> Self {
        let port_form = |(number, role): (usize, &Role)| {
            // An accumulator has no path. Its values go to a dense workspace.
            let spacing = device_plan.paths.get(number).map_or(Spacing::Contiguous, |path| {
                match path.inner_stride(tiling) {
                    _ if tiling.axes.is_empty() => Spacing::Contiguous,
                    0 => Spacing::Repeated,
                    stride if stride == path.size as isize => Spacing::Contiguous,
                    _ => Spacing::Strided,
                }
            });
            match role {
                Role::Table { .. } => PortForm::Table,
                Role::Window { .. } => PortForm::Window(spacing),
                _ => PortForm::Elements(spacing),
            }
        };
        let graph = &formula.graph;
        let stepped_axes = graph.reads().map(|(_, read)| read.steps.len()).max().unwrap_or(0);
        let rank = tiling.axes.len().max(1);
        let row = if rank > 1 { tiling.largest().lengths[0] } else { usize::MAX };
        Self {
            rank,
            lanes: lanes(graph, row),
            ports: job.ports.iter().map(|port| &port.role).enumerate().map(port_form).collect(),
            places: (0..stepped_axes).map(|axis| tiling.place_of(axis).unwrap_or(0)).collect(),
            has_constants_in_launch: formula.has_constants_in_launch(),
            constant_words: formula.constants.len(),
        }
    }

    /// The form that is compiled. Counting instructions is left until a kernel must be made.
    pub fn trimmed(&self, graph: &Graph) -> Self {
        let affordable = (MOST_INSTRUCTIONS / instructions(graph).max(1)).max(1);
        Self { lanes: self.lanes.min(1 << affordable.ilog2()), ..self.clone() }
    }

    /// A read's steps along each of a chunk's axes.
    pub fn steps(&self, from_last: &[isize]) -> Vec<isize> {
        let mut steps = vec![0; self.rank];
        from_last.iter().zip(&self.places).for_each(|(step, &place)| steps[place] += step);
        steps
    }
}

/// The instructions for one element.
pub(super) fn instructions(graph: &Graph) -> usize {
    graph.pieces().map(|piece| Template::named(piece.name).instructions).sum()
}

/// The most lanes that the types and the length of a `row` call for.
fn lanes(graph: &Graph, row: usize) -> usize {
    let stored = graph.results.iter().filter(|_| graph.fold.is_none()).map(|&(node, _)| node);
    let moved = graph.reads().map(|(node, _)| node).chain(stored);
    let widest = moved.map(|node| graph.type_of(node).size()).max().unwrap_or(size_of::<f32>());
    // Lanes past a row's end compute on neighbours that are not theirs, and must raise no fault.
    let has_table = graph.nodes.iter().any(|(node, _)| matches!(node, Node::Table { .. }));
    if has_table && graph.reads().any(|(_, read)| !read.steps.is_empty()) {
        return 1;
    }
    (VECTOR_BYTES / widest).min(row.checked_next_power_of_two().unwrap_or(usize::MAX))
}
