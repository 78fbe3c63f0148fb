//! The PTX of each piece, as the build script has cut it from the kernel compiler's output.

pub(super) struct Template {
    pub name: &'static str,
    /// The width in bits of each register that the piece takes.
    pub operands: &'static [usize],
    /// The width of each register that the piece returns, and then of each that it shares with its
    /// hole.
    pub results: &'static [usize],
    /// How many instructions the piece has, beside its moves in and out.
    pub instructions: usize,
    /// The piece's body. `#000` and so on stand for the operands and then the results. `#_` marks the
    /// *hole* of a skeleton, which is where other pieces are inserted. `#@` marks a place for a formula.
    pub text: &'static str,
    /// The numbers of the [`HELPERS`] that the piece uses.
    pub helpers: &'static [usize],
    /// The number of the first of the [`HEADERS`] whose GPUs can run the piece.
    pub header: usize,
}

// This defines `TEMPLATES`, sorted by name, the `HEADERS` of modules for ever newer GPUs, and `HELPERS`, which are the
// tables and long functions of NVIDIA's library.
include!(concat!(env!("OUT_DIR"), "/templates.rs"));

impl Template {
    #[cfg(test)]
    pub fn all() -> &'static [Self] {
        TEMPLATES
    }

    pub fn named(name: &str) -> &'static Self {
        let found = TEMPLATES.binary_search_by_key(&name, |template| template.name);
        &TEMPLATES[found.unwrap_or_else(|_| unreachable!("no piece is called `{name}`"))]
    }
}

/// What a module starts with, if its pieces need this header and these helpers, which must be in ascending order.
pub(super) fn preamble(header: usize, helpers: impl Iterator<Item = usize>) -> String {
    [HEADERS[header]].into_iter().chain(helpers.map(|number| HELPERS[number])).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// NVIDIA's assembler can get a conversion of a float's bits wrong, and a store takes any type's bits.
    #[test]
    fn no_store_converts_whole_words() {
        let stores = Template::all().iter().filter(|piece| piece.name.starts_with("store_"));
        assert!(stores.clone().count() >= 7);
        for store in stores {
            assert!(!store.text.contains("cvt."), "{}:\n{}", store.name, store.text);
        }
    }
}
