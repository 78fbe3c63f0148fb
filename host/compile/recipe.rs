//! The launches for one chunk of a job that folds.
//!
//! If the chunk has whole lanes, one sweep does all. Otherwise there are up to three:
//!
//! ```text
//! fold each part of each lane ─▶ in the chunk's turn, merge those into the accumulator ─▶ scan each part
//! ```
//!
//! The last is only for a scan, for which the merge also works out the state at each part's start.
//! Bins and matrix products take the first two, or go straight to the accumulator.

use super::cache::InUse;
use super::form::{Binning, Form, PortForm, Spacing, SweepForm};
use super::product::Product;
use super::sweep::{Demand, Kind, Stages, Sweep, Teams};
use super::task::{Enqueue, Placed, Work};
use crate::backend::{Command, Launch};
use crate::job::{Bins, FoldId, Formula, Graph, Job, Node, NodeId, Program, fold_for, piece_for};
use crate::plan::{ALIGNMENT, DevicePlan, Lengths, Tiling};
use crate::{Device, Result};
use ndstream_kernels::builtin::pieces::{Type, folds, table};

pub(super) struct Recipe<'a> {
    /// A chunk's axes, and a bit for each that is folded.
    rank: usize,
    folded: u32,
    /// The accumulators' ports.
    accumulators: Vec<usize>,
    /// The bytes of a state in each buffer: one for each accumulator, and last a scan's starts. Their
    /// ports follow the job's own. Then comes an index, which says whether the job continues.
    buffers: Vec<usize>,
    bins: Option<Bins>,
    /// It is `None` on the CPU.
    demand: Option<Demand>,
    first: First<'a>,
    merge: Option<Sweep<'a>>,
    scan: Option<Sweep<'a>>,
}

#[allow(clippy::large_enum_variant, reason = "a job has only one")]
enum First<'a> {
    Sweep(Sweep<'a>),
    Product(Product),
}

/// What a job's accumulator takes in.
struct Total {
    port: usize,
    fold: FoldId,
}

impl<'a> Recipe<'a> {
    pub fn new(
        job: &'a Job<'_>,
        tiling: &Tiling,
        device_plan: &DevicePlan,
        device: &Device,
    ) -> Result<Self> {
        static EMPTY: Formula = Formula {
            graph: Graph { nodes: Vec::new(), results: Vec::new() },
            constants: Vec::new(),
        };
        let formula = if let Program::Formula(formula) = &job.program { formula } else { &EMPTY };
        let (rank, folded, own) =
            (tiling.axes.len().max(1), tiling.folded_places(), job.ports.len());
        let totals: Vec<Total> =
            job.accumulators().map(|(port, _)| Total { port, fold: fold_of(job, port) }).collect();
        let carries = job.scans() && !totals.is_empty();
        let states = totals.iter().chain(totals.iter().filter(|_| carries));
        let buffers: Vec<usize> = states.map(|total| job.ports[total.port].size).collect();

        let mut form = Form { rank: rank + 2, ..Form::new(job, formula, tiling, device_plan) };
        form.ports.extend(
            buffers.iter().map(|_| PortForm::Elements(Spacing::Repeated)).chain([PortForm::Index]),
        );
        let sizes: Vec<usize> = job
            .ports
            .iter()
            .map(|port| port.size)
            .chain(buffers.iter().copied())
            .chain([1])
            .collect();
        let along_lanes = |port: usize| {
            let spans =
                |own: &crate::job::Port| job.folded.iter().any(|&axis| own.strides[axis] != 0);
            form.ports[port].is_window() || job.ports.get(port).is_some_and(spans)
        };
        let sweep =
            |graph: Graph, constants: &'a [u64], folded: u32, varies: &dyn Fn(usize) -> bool| {
                let axes = SweepForm {
                    varies: (0..sizes.len()).map(varies).collect(),
                    ..SweepForm::default()
                };
                let form = Form { sweep: Some(axes), ..form.clone() };
                Sweep::new(graph, constants, form, &sizes, folded, tiling.largest().len(), device)
            };
        let along = |graph: Graph| sweep(graph, &formula.constants, folded, &along_lanes);

        let graph = &formula.graph;
        let first = match job.program {
            Program::Product(of) => First::Product(Product::new(of, tiling, device)?),
            _ if carries => First::Sweep(along(totals_of_scan(graph, own))?),
            _ => {
                let buffer = |port: usize| {
                    totals.iter().position(|total| total.port == port).map_or(port, |k| own + k)
                };
                let results =
                    graph.results.iter().map(|&(node, port)| (node, buffer(port))).collect();
                First::Sweep(along(Graph { nodes: graph.nodes.clone(), results })?)
            }
        };
        let is_partial = |port: usize| (own..own + totals.len()).contains(&port);
        let merge = (!totals.is_empty())
            .then(|| sweep(merging(&totals, own, carries), &[], 1 << (rank + 1), &is_partial))
            .transpose()?;
        let scan = carries.then(|| along(scan_from(graph, own + 1))).transpose()?;

        let demand = device.info().is_gpu().then(|| {
            let kind = match job.bins() {
                Some(bins) => {
                    let (node, of) = graph.nodes.get(graph.results[0].0).expect("it has a result");
                    let size =
                        if matches!(node, Node::Count(_)) { size_of::<u32>() } else { of.size() };
                    Kind::Scatter { labels: bins.len, size, is_exact: *of == Type::U64 }
                }
                None if carries => Kind::Scan,
                None if job.accumulates() => Kind::Fold,
                None => {
                    let varies: Vec<bool> = (0..own).map(along_lanes).collect();
                    let stages = Stages::new(graph, &varies);
                    let has_pass = |&stage: &usize| {
                        !stages.folds(graph, stage).is_empty()
                            || !stages.results(graph, &varies, stage)[0].is_empty()
                    };
                    Kind::Whole { stages: (0..stages.count()).filter(has_pass).count() }
                }
            };
            let has_window = form.ports.iter().any(|port| port.is_window());
            let instructions = match (&scan, &first) {
                (Some(sweep), _) | (_, First::Sweep(sweep)) => sweep.instructions,
                _ => 0,
            };
            Demand {
                kind,
                widest: (!has_window).then(|| job.widest()),
                instructions,
                processors: device.info().processors(),
                room: 0,
            }
        });
        let accumulators = totals.iter().map(|total| total.port).collect();
        Ok(Self {
            rank,
            folded,
            accumulators,
            buffers,
            bins: job.bins(),
            demand,
            first,
            merge,
            scan,
        })
    }

    /// # Safety
    /// As for `Compiled::enqueue`.
    pub unsafe fn enqueue(
        &self,
        work: &Work<'_>,
        stream: &dyn Enqueue,
        in_use: &InUse,
    ) -> Result<()> {
        // SAFETY: the caller's promise. The buffers lie in the chunk's own memory, and each launch
        // reads only what an earlier one has written there.
        let enqueue = |command: Command| unsafe { stream.now(command) };
        let run = |launch: Result<Launch>| enqueue(Command::Launch(launch?));
        let (own, mut ports) = (work.ports.len(), work.ports.to_vec());
        if let Some(bins) = self.bins {
            ports[self.accumulators[0]].strides[self.rank] = bins.stride;
        }

        // The box of the states has no folded axis, but has bins and parts.
        let mut states: Lengths = std::array::from_fn(|place| {
            if self.folded >> place & 1 == 1 { 1 } else { work.lengths[place] }
        });
        states[self.rank] = self.bins.map_or(1, |bins| bins.len);
        let part_bytes = states.iter().product::<usize>() * self.buffers.iter().sum::<usize>();
        let padding = self.buffers.len().saturating_sub(1) * ALIGNMENT;
        let room = work.partials.len().saturating_sub(padding) / part_bytes.max(1);

        let (teams, parts) = match &self.first {
            First::Product(product) => (None, product.parts(work.lengths, room)),
            First::Sweep(sweep) => match self.demand {
                Some(demand) => {
                    let teams = Teams::new(
                        sweep.axes(work.lengths),
                        work.lengths,
                        Demand { room, ..demand },
                    );
                    let is_atomic = teams.form.binning == Some(Binning::Atomic);
                    let parts = if is_atomic { 0 } else { teams.parts.min(room) };
                    (Some(teams), parts)
                }
                None => (None, room.min(1)),
            },
        };
        states[self.rank + 1] = parts;
        let mut next = work.partials.start;
        for &size in &self.buffers {
            ports.push(dense(next, &states, size));
            next += (states.iter().product::<usize>() * size).next_multiple_of(ALIGNMENT);
        }
        ports.push(Placed { first: work.continues.into(), ..Placed::default() });
        if let (0, [accumulator]) = (parts, &self.accumulators[..]) {
            ports[own] = ports[*accumulator];
        }

        let chunk = Work { ports: &ports, ..work.clone() };
        let first = || match &self.first {
            First::Sweep(sweep) => run(sweep.launch(&chunk, self.bins, teams.as_ref(), in_use)),
            First::Product(product) => run(product.launch(&chunk, parts, in_use)),
        };
        let Some(merge) = &self.merge else { return first() };
        if parts == 0 {
            return stream.in_turn(&first);
        }
        if self.bins.is_some() && self.demand.is_none() {
            enqueue(Command::Set { to: ports[own].first, byte: 0, bytes: part_bytes })?;
        }
        first()?;
        let merging = self.demand.map(|demand| {
            let demand = Demand { kind: Kind::Merge, widest: None, instructions: 0, ..demand };
            Teams::new(merge.axes(&states), &states, demand)
        });
        let launch = merge.launch(
            &Work { lengths: &states, ..chunk.clone() },
            None,
            merging.as_ref(),
            in_use,
        )?;
        stream.in_turn(&|| run(Ok(launch.clone())))?;
        self.scan.iter().try_for_each(|scan| run(scan.launch(&chunk, None, teams.as_ref(), in_use)))
    }
}

/// A buffer of states, in the order of the box.
fn dense(first: usize, lengths: &Lengths, size: usize) -> Placed {
    let (mut placed, mut step) = (Placed { first, ..Placed::default() }, size);
    for (stride, &len) in placed.strides.iter_mut().zip(lengths).filter(|(_, len)| **len > 1) {
        *stride = step as isize;
        step *= len;
    }
    placed
}

fn scan_in(graph: &Graph) -> Option<(NodeId, FoldId, [NodeId; 2])> {
    graph.nodes.iter().enumerate().find_map(|(id, (node, _))| match *node {
        Node::Scan(fold, operands) => Some((id, fold, operands)),
        _ => None,
    })
}

fn fold_of(job: &Job<'_>, accumulator: usize) -> FoldId {
    let graph = match &job.program {
        Program::Formula(formula) => &formula.graph,
        Program::Product(of) => return fold_for(folds::sum(), *of),
        _ => unreachable!("only those have accumulators"),
    };
    let result = graph.results.iter().find(|&&(_, port)| port == accumulator);
    match result.map(|&(node, _)| &graph.nodes[node]) {
        Some((Node::Fold(fold, _), _)) => *fold,
        Some((_, of)) => fold_for(folds::sum(), *of),
        None => scan_in(graph).expect("an accumulator without a result is a carry").1,
    }
}

/// The graph that stores the total of a scan's values in `port`.
fn totals_of_scan(graph: &Graph, port: usize) -> Graph {
    let (scan, fold, [_, value]) = scan_in(graph).expect("it scans");
    graph.extract(&[(scan, port)], |id| (id == scan).then_some(Node::Fold(fold, value)))
}

/// The graph whose scan starts from the state in `port`.
fn scan_from(graph: &Graph, port: usize) -> Graph {
    let (scan, fold, [_, value]) = scan_in(graph).expect("it scans");
    let mut from = Graph::default();
    let start = from.push(Node::read(port), graph.type_of(scan));
    for (id, (mut node, of)) in graph.nodes.iter().cloned().enumerate() {
        node.operands_mut().iter_mut().for_each(|operand| *operand += 1);
        from.push(if id == scan { Node::Scan(fold, [start, value + 1]) } else { node }, of);
    }
    from.results = graph.results.iter().map(|&(node, port)| (node + 1, port)).collect();
    from
}

/// The graph that merges the parts' states, in the ports from `buffers` on, into the accumulators.
fn merging(totals: &[Total], buffers: usize, carries: bool) -> Graph {
    let piece = |operation, of: Type| piece_for(operation, of).expect("states have it");
    let mut graph = Graph::default();
    let flag =
        graph.push(Node::Index { port: buffers + totals.len() + usize::from(carries) }, Type::I64);
    let zero = graph.push(Node::Identity(fold_for(folds::sum(), Type::I64)), Type::I64);
    let continues =
        graph.push(Node::apply(piece(table::ne(), Type::I64), &[flag, zero]), Type::Bool);
    for (buffer, &Total { port, fold }) in (buffers..).zip(totals) {
        let (merger, of) = (crate::job::Id(fold.0.merger()), fold.step.result);
        let [parts, held, nothing] = [Node::read(buffer), Node::read(port), Node::Identity(fold)]
            .map(|node| graph.push(node, of));
        let earlier =
            graph.push(Node::apply(piece(table::select(), of), &[continues, held, nothing]), of);
        if carries {
            let starts = graph.push(Node::Scan(merger, [earlier, parts]), of);
            graph.results.push((starts, buffer + 1));
        }
        let own = graph.push(Node::Fold(merger, parts), of);
        let merged = graph.push(Node::apply(&merger.0.step, &[earlier, own]), of);
        graph.results.push((merged, port));
    }
    graph
}
