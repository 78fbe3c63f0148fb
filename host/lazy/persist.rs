//! Evaluates values into memory of their own: as many rows as fit on the device, and the rest on the host.

use super::evaluate::evaluate;
use super::fuse::fuse;
use super::kernel::Array;
use super::map::{Map, Region, whole};
use super::node::{Kind, Source, Value};
use super::place::{self, placed, written};
use super::plan::limits;
use crate::Result;
use crate::job::Operand;
use crate::run::{Executor, Outcome};
use std::sync::Arc;

/// Values that have the same elements as `values`, and are sources.
///
/// # Safety
/// The values' sources must still be borrowed, and stay so while the results are used.
pub(crate) unsafe fn persist(
    executor: &Executor,
    values: &[Value],
    record: bool,
    outcome: &mut Outcome,
) -> Result<Vec<Value>> {
    let all: Vec<(Value, bool)> = values.iter().map(|value| (value.clone(), false)).collect();
    let (station, limits) = limits(executor, &fuse(&all, false), &[])?;
    let memory = &executor.stations()[station].values;
    let (mut parts, mut targets, mut persisted) = (Vec::new(), Vec::new(), Vec::new());
    for value in values {
        let (shape, pieces) = (
            value.shape(),
            if let Kind::Source(source) = &value.node.kind { &source.pieces[..] } else { &[] },
        );
        let is_there =
            pieces.first().is_some_and(|(_, piece)| piece.on_device.is_some() || !limits.has_link);
        if is_there || value.map.len() == 0 {
            persisted.push(value.clone());
            continue;
        }
        let array = Array { pitches: value.pitches(), ..Array::row_major(shape, value.of()) };
        let rows = shape.first().map_or(1, |&rows| rows);
        let (share, fitting) = memory.persist(rows, array.bytes(&whole(shape)) / rows);

        let (mut own, mut on_host) = (Vec::<(_, Operand)>::new(), Vec::new());
        for (range, is_on_device) in [(0..fitting, true), (fitting..rows, false)]
            .into_iter()
            .filter(|(range, _)| !range.is_empty())
        {
            let mut region: Region = whole(shape);
            region.iter_mut().take(1).for_each(|first| *first = range.clone());
            let held = match pieces {
                _ if is_on_device => {
                    place::on_device(&array, &region, memory.allocate(array.bytes(&region))?)
                }
                // What stays of a host array needs no copy.
                [(_, source)] => {
                    own.push((range, placed(source, &value.map, &whole(shape))));
                    continue;
                }
                _ => place::on_host(&array, &region).map(|(held, memory)| {
                    on_host = memory;
                    held
                })?,
            };
            let lengths: Vec<usize> = region.iter().map(|range| range.len()).collect();
            parts.push(value.view(&Map {
                offsets: region.iter().map(|range| range.start).collect(),
                ..Map::identity(&lengths)
            }));
            targets.push(written(placed(&held, &Map::identity(shape), &region)));
            own.push((range, held));
        }
        // Only a borrowed source may stay alive, or a loop would keep all that it had ever persisted.
        let source = Source {
            pieces: own,
            _owner: Some(Arc::new((share, on_host, (!pieces.is_empty()).then(|| value.clone())))),
        };
        persisted.push(Value::new(shape, value.of(), Kind::Source(source), []));
    }
    // SAFETY: the caller's promise, and each target is new memory for its part.
    unsafe { evaluate(executor, &parts, &targets, record, outcome)? };
    Ok(persisted)
}
