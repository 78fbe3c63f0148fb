//! From values to the schedule that evaluates them on one of an engine's devices.

use super::fuse::fuse;
use super::kernel::Fused;
use super::node::Value;
use super::schedule::{Limits, schedule};
use super::steps::Schedule;
use crate::Result;
use crate::job::Operand;
use crate::run::Executor;

/// The number of the device that holds any of the arrays, and what limits a schedule there.
pub(super) fn limits(
    executor: &Executor,
    fused: &Fused,
    targets: &[Operand],
) -> Result<(usize, Limits)> {
    let sources =
        fused.arrays.iter().filter_map(|array| array.source()).flat_map(|source| &source.pieces);
    let mut on_device =
        sources.map(|(_, piece)| piece).chain(targets).filter_map(|own| own.on_device.as_ref());
    let number = executor.station_of(on_device.next())?;
    let station = &executor.stations()[number];
    on_device.try_for_each(|access| station.device.require_same(&access.region.device, "array"))?;
    let has_link = executor.settings().always_stage || !station.device.info().shares_host_memory();
    Ok((number, Limits { room: station.values.room(), has_link }))
}

/// The schedule for `results`, which holds no more than `most_room`, and what [`limits`] gives.
pub(super) fn plan(
    executor: &Executor,
    results: &[(Value, bool)],
    targets: &[Operand],
    most_room: usize,
) -> Result<(Schedule, usize, Limits)> {
    let fused = fuse(results, false);
    let (station, limits) = limits(executor, &fused, targets)?;
    let limits = Limits { room: limits.room.min(most_room), ..limits };
    let spilled = |own: &Result<Schedule>| own.as_ref().map_or(usize::MAX, Schedule::spilled_bytes);
    let mut best = schedule(fused, limits);
    // A whole lane may need too much, as a row of a product needs all of the other factor.
    if spilled(&best) > 0 {
        let other = schedule(fuse(results, true), limits);
        best = if spilled(&other) < spilled(&best) { other } else { best };
    }
    Ok((best?, station, limits))
}
