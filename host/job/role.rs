//! The ways in which a chunk can use an array. Planning and running a job depend only on these
//! roles, and not on the job's operation.

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Role {
    /// The chunk needs only the elements inside it.
    Elements,
    /// The chunk also reads `reach` elements to each side, along each axis from the last one
    /// backwards. If the window `wraps`, what lies past an edge comes from the far side. Otherwise
    /// the array may extend past the domain, by `margins` before and after it.
    Window { reach: Vec<usize>, wraps: bool, margins: Vec<[usize; 2]> },
    /// Every chunk needs all `len` elements, which are `stride` bytes apart.
    Table { len: usize, stride: isize },
    /// There is no array. The address that an element would have is that element's value.
    Index,
    /// The array is on the device, and holds one state or a row of states for each lane. Chunks
    /// merge their states into the array in order. For a scan, the state is the carry from the
    /// earlier chunks.
    Accumulator(Option<StateRow>),
}

/// The `len` states of one lane, which are numbered from `first` on and lie `stride` bytes apart.
/// The program picks the state that each element goes to, and can update the accumulator in place.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct StateRow {
    pub first: usize,
    pub len: usize,
    pub stride: isize,
}

impl Role {
    pub fn is_window(&self) -> bool {
        matches!(self, Self::Window { .. })
    }

    /// Returns how far a window reaches along an axis. `from_last` counts the axes backwards, from
    /// 0 for the last.
    pub fn reach(&self, from_last: usize) -> usize {
        let Self::Window { reach, .. } = self else { return 0 };
        reach.get(from_last).copied().unwrap_or(0)
    }

    /// Returns the length, along an axis of `domain`, of the box that a chunk of one element needs.
    pub fn least_extent(&self, domain: &[usize], axis: usize) -> usize {
        domain[axis].min(1 + 2 * self.reach(domain.len() - 1 - axis))
    }

    /// Returns whether the role is a window whose array extends past the domain.
    pub fn has_margins(&self) -> bool {
        matches!(self, Self::Window { margins, .. } if margins.iter().any(|&margin| margin != [0; 2]))
    }

    /// Widens the role to a window that reaches a neighbour `steps` away. `steps` lists the axes
    /// from the last one backwards.
    pub fn widen(&mut self, steps: &[isize], wraps: bool) {
        if !steps.is_empty() {
            let known = if let Self::Window { reach, .. } = self { reach.len() } else { 0 };
            let along = |axis: usize| steps.get(axis).map_or(0, |step| step.unsigned_abs());
            let reach = (0..known.max(steps.len())).map(|axis| self.reach(axis).max(along(axis)));
            *self = Self::Window { reach: reach.collect(), wraps, margins: Vec::new() };
        }
    }

    /// Whether each chunk holds its own part of the array.
    pub fn follows_chunks(&self) -> bool {
        matches!(self, Self::Elements | Self::Window { .. })
    }
}
