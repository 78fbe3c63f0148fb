//! Where a stencil reads when it steps past the end of an axis.

/// The rules, as a kernel receives them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[repr(usize)]
pub enum EdgeRule {
    /// `a a | a b c | c c`
    Nearest,
    /// `k k | a b c | k k`. It reads the nearest element, which the caller then replaces.
    Constant,
    /// `b a | a b c | c b`
    Reflect,
    /// `b c | a b c | a b`
    Wrap,
}

impl EdgeRule {
    /// The position in `0..len` that stands for `position`. `len` must be positive.
    #[inline(always)]
    pub fn resolve(self, position: isize, len: isize) -> isize {
        // The test for 0 spares the kernel a branch to a panic.
        let within = |period: isize| position.checked_rem_euclid(period).unwrap_or(0);
        match self {
            Self::Nearest | Self::Constant => position.min(len - 1).max(0),
            _ if (position as usize) < len as usize => position,
            Self::Reflect => {
                let turn = within(2 * len);
                turn.min(2 * len - 1 - turn)
            }
            Self::Wrap => within(len),
        }
    }
}
