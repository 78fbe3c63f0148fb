//! Joins pieces into a module of PTX.
//!
//! This is all the PTX that the host writes: declarations, moves and calls. Every operation and loop
//! is a piece. PTX scopes registers and labels by braces, so a copied body needs no renaming.
//!
//! To *join* a piece is to add its PTX to the end of the kernel that is being written. A piece with a *hole*,
//! such as a loop, has other pieces joined inside it.

use crate::backend::Launch;
use crate::codegen::template::{Template, preamble};
use ndstream_kernels::builtin::pieces::Type;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use std::collections::BTreeSet;
use std::fmt::{self, Write};

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Register {
    number: usize,
    pub bits: usize,
}

/// The registers of one value.
pub(crate) type Registers = SmallVec<[Register; 2]>;

/// What a value is computed from. Equal computations give equal values, and so are joined once.
#[derive(Clone, PartialEq, Eq, Hash)]
enum Computation {
    Number(u64, usize),
    Parameter(usize, usize),
    Piece(&'static str, Registers),
}

pub(crate) struct PtxWriter {
    /// The text of the finished kernels.
    kernels: String,
    /// The text of the kernel that is being written.
    body: String,
    registers: usize,
    /// What has been computed on the way to this point, so that an address is worked out once.
    known: FxHashMap<Computation, Registers>,
    /// Longer pieces are called and not copied, which is slower to run but quicker to compile.
    longest_copied: usize,
    called: BTreeSet<&'static str>,
    /// The numbers of the functions and constants, in `preamble`'s list, that the joined pieces use.
    helpers: BTreeSet<usize>,
    /// The number of the header that names the oldest GPU which can run all joined pieces.
    header: usize,
}

impl PtxWriter {
    pub fn new(longest_copied: usize) -> Self {
        Self {
            kernels: String::new(),
            body: String::new(),
            registers: 0,
            known: FxHashMap::default(),
            longest_copied,
            called: BTreeSet::new(),
            helpers: BTreeSet::new(),
            header: 0,
        }
    }

    /// A register with no value yet.
    fn register(&mut self, bits: usize) -> Register {
        self.registers += 1;
        Register { number: self.registers - 1, bits }
    }

    pub fn assign(&mut self, to: &[Register], from: &[Register]) {
        for (to, from) in to.iter().zip(from) {
            self.line(format_args!("mov.b{} {to}, {from};", to.bits));
        }
    }

    pub fn number(&mut self, value: u64, bits: usize) -> Register {
        self.once(Computation::Number(value, bits), |writer| {
            let to = writer.register(bits);
            writer.line(format_args!("mov.b{bits} {to}, {value:#x};"));
            Registers::from_elem(to, 1)
        })[0]
    }

    /// The part of the launch's parameters that starts at byte `offset`.
    pub fn parameter(&mut self, offset: usize, bits: usize) -> Register {
        self.once(Computation::Parameter(offset, bits), |writer| {
            let to = writer.register(bits);
            writer.line(format_args!("ld.param.b{bits} {to}, [words+{offset}];"));
            Registers::from_elem(to, 1)
        })[0]
    }

    /// Compiles in the word of the launch's parameters at byte `offset`, which always has this value.
    pub fn fix_parameter(&mut self, offset: usize, value: u64) {
        let fixed: Register = self.number(value, 64);
        self.known.insert(Computation::Parameter(offset, 64), Registers::from_elem(fixed, 1));
    }

    /// Joins a piece that gives the same results whenever it has the same operands.
    pub fn compute(&mut self, piece: &str, operands: &[Register]) -> Registers {
        let computation = Computation::Piece(Template::named(piece).name, operands.into());
        self.once(computation, |writer| writer.perform(piece, operands))
    }

    /// [`compute`](Self::compute), for a piece that has one result.
    pub fn one(&mut self, piece: &str, operands: &[Register]) -> Register {
        self.compute(piece, operands)[0]
    }

    /// One of two values of any type.
    pub fn select(&mut self, holds: Register, yes: &[Register], no: &[Register]) -> Registers {
        let part = |(&yes, &no): (&Register, &Register)| {
            self.one(&format!("select_u{}", yes.bits), &[holds, yes, no])
        };
        yes.iter().zip(no).map(part).collect()
    }

    pub fn plus(&mut self, value: Register, number: isize) -> Register {
        if number == 0 {
            return value;
        }
        let number: Register = self.number(number as u64, 64);
        self.one("add_i64", &[value, number])
    }

    /// Loads a value of any type, with an access for each of its parts.
    pub fn load_parts(&mut self, address: Register, dtype: Type) -> Registers {
        let (parts, size): (usize, usize) = dtype.parts();
        let part = |part: usize| {
            let address: Register = self.plus(address, (part * size) as isize);
            self.one(&format!("load_1x{size}"), &[address])
        };
        (0..parts).map(part).collect()
    }

    /// Stores a value in the same way.
    pub fn store_parts(&mut self, address: Register, dtype: Type, value: &[Register]) {
        let size: usize = dtype.parts().1;
        for (part, &value) in value.iter().enumerate() {
            let address: Register = self.plus(address, (part * size) as isize);
            self.perform(&format!("store_1x{size}"), &[address, value]);
        }
    }

    /// A copy of `value` that may be assigned to.
    pub fn variable(&mut self, value: &[Register]) -> Registers {
        let copy: Registers = value.iter().map(|part| self.register(part.bits)).collect();
        self.assign(&copy, value);
        copy
    }

    /// Joins a piece that has no hole, even if it has been joined with the same operands before.
    pub fn perform(&mut self, piece: &str, operands: &[Register]) -> Registers {
        let template = Template::named(piece);
        // A piece without results is a store or a barrier, which is short.
        if template.instructions <= self.longest_copied || template.results.is_empty() {
            return self.copy(template, operands, &mut |_, _, _| {});
        }
        let results = self.results_of(template, operands);
        self.called.insert(template.name);
        self.line(format_args!("call ({}), piece_{piece}, ({});", list(&results), list(operands)));
        results
    }

    /// Joins a skeleton: a piece with a hole, such as the body of a loop. `fill` joins what goes in
    /// the hole, and gets the skeleton's registers, such as the loop's counter. The skeleton's
    /// registers are also returned.
    pub fn around(
        &mut self,
        piece: &str,
        operands: &[Register],
        mut fill: impl FnMut(&mut Self, &[Register]),
    ) -> Registers {
        // A thread may skip the hole, so what is computed there cannot be used afterwards.
        let known = self.known.clone();
        let results: Registers =
            self.copy(Template::named(piece), operands, &mut |writer, _, registers| {
                fill(writer, registers)
            });
        self.known = known;
        results
    }

    /// Joins a piece that has places for formulas. `fill` joins what goes in each, and gets the place's number
    /// and its four registers: two with an element's position, and two with a value, which it may assign to.
    pub fn with_formulas(
        &mut self,
        piece: &str,
        operands: &[Register],
        mut fill: impl FnMut(&mut Self, usize, &[Register]),
    ) {
        self.copy(Template::named(piece), operands, &mut fill);
    }

    /// Joins a loop of at most `limit` steps, and returns the count of the steps. `attempt` joins
    /// one attempt at a step, and returns whether the step was taken. The loop ends at the first
    /// step that is not taken.
    pub fn while_loop(
        &mut self,
        limit: Register,
        mut attempt: impl FnMut(&mut Self) -> Register,
    ) -> Register {
        // The skeleton's registers are the count that it returns, and then its hole's answer.
        self.around("while_loop", &[limit], |writer: &mut Self, registers: &[Register]| {
            let was_taken: Register = attempt(writer);
            writer.assign(&registers[1..], &[was_taken]);
        })[0]
    }

    /// Makes a kernel of all that has been joined since the last kernel. If `blocks` is given, the
    /// driver limits the kernel's registers so that a multiprocessor holds that many blocks.
    pub fn end_kernel(&mut self, name: &str, parameter_words: usize, blocks: Option<usize>) {
        const THREADS: u32 = Launch::BLOCK;
        let (body, registers) =
            (std::mem::take(&mut self.body), std::mem::take(&mut self.registers));
        self.known.clear();
        let blocks = blocks.map_or(String::new(), |blocks| format!(" .minnctapersm {blocks}"));
        self.kernels += &format!(
            ".visible .entry {name}(.param .align 8 .b8 words[{}]) .maxntid {THREADS}{blocks}\n{{\n\
             .reg .b32 %narrow<{registers}>;\n.reg .b64 %wide<{registers}>;\n{body}ret;\n}}\n",
            8 * parameter_words,
        );
    }

    /// The whole module.
    pub fn finish(mut self) -> String {
        for name in std::mem::take(&mut self.called) {
            self.define(Template::named(name));
        }
        preamble(self.header, self.helpers.into_iter()) + &self.body + &self.kernels
    }

    /// Makes a function of a piece, for calls of it.
    fn define(&mut self, template: &Template) {
        let mut declare = |bits: &[usize]| -> (Registers, String) {
            let registers: Registers = bits.iter().map(|&bits| self.register(bits)).collect();
            let declarations =
                registers.iter().map(|register| format!(".reg .b{} {register}", register.bits));
            (registers.clone(), list(declarations))
        };
        let ((operands, takes), (results, gives)) =
            (declare(template.operands), declare(template.results));
        self.line(format_args!(".func ({gives}) piece_{}({takes})\n{{", template.name));
        self.expand(template, &operands, &results, &mut |_, _, _| {});
        self.line(format_args!("ret;\n}}"));
    }

    fn copy(
        &mut self,
        template: &Template,
        operands: &[Register],
        fill: FillHole<'_>,
    ) -> Registers {
        let results = self.results_of(template, operands);
        self.expand(template, operands, &results, fill);
        results
    }

    fn results_of(&mut self, template: &Template, operands: &[Register]) -> Registers {
        let fits = operands.iter().map(|operand| &operand.bits).eq(template.operands);
        assert!(fits, "the operands of `{}`", template.name);
        template.results.iter().map(|&bits| self.register(bits)).collect()
    }

    fn expand(
        &mut self,
        template: &Template,
        operands: &[Register],
        results: &[Register],
        fill: FillHole<'_>,
    ) {
        self.helpers.extend(template.helpers);
        self.header = self.header.max(template.header);
        self.line(format_args!("{{ // {}", template.name));
        // In a template, `#` and three digits stand for a register: first the operands, and then the
        // results. `#@` starts a line that describes a place for a formula, and `#_` stands for the hole.
        let mut parts = template.text.split('#');
        self.body += parts.next().unwrap_or("");
        for part in parts {
            if let Some((place, rest)) =
                part.strip_prefix('@').and_then(|part: &str| part.split_once('\n'))
            {
                self.fill_place(place, fill);
                self.body += rest;
                continue;
            }
            if let Some(rest) = part.strip_prefix('_') {
                fill(self, 0, results);
                self.body += rest;
                continue;
            }
            let (digits, rest): (&str, &str) = part.split_at(3);
            let number: usize = digits.parse().expect("a register has a number");
            let register: &Register =
                operands.get(number).unwrap_or_else(|| &results[number - operands.len()]);
            // Writing to a string cannot fail.
            let _ = write!(self.body, "{register}{rest}");
        }
        self.body += "}\n";
    }

    /// `place` has the place's number, and then the names that its four registers have in the piece.
    fn fill_place(&mut self, place: &str, fill: FillHole<'_>) {
        let (number, names): (&str, &str) = place.split_once(' ').expect("a place has registers");
        let copy = |name: &str| {
            let register: Register = self.register(if name.starts_with("%rd") { 64 } else { 32 });
            self.line(format_args!("mov.b{} {register}, {name};", register.bits));
            register
        };
        let registers: Vec<Register> = names.split(' ').map(copy).collect();
        // A thread may skip the place, so what is computed there cannot be used afterwards.
        let known = self.known.clone();
        fill(self, number.parse().expect("a place has a number"), &registers);
        self.known = known;
        for (name, register) in names.split(' ').zip(registers).skip(2) {
            self.line(format_args!("mov.b{} {name}, {register};", register.bits));
        }
    }

    fn once(
        &mut self,
        computation: Computation,
        make: impl FnOnce(&mut Self) -> Registers,
    ) -> Registers {
        if let Some(known) = self.known.get(&computation) {
            return known.clone();
        }
        let made = make(self);
        self.known.insert(computation, made.clone());
        made
    }

    fn line(&mut self, text: fmt::Arguments<'_>) {
        // Writing to a string cannot fail.
        let _ = writeln!(self.body, "{text}");
    }
}

type FillHole<'a> = &'a mut dyn FnMut(&mut PtxWriter, usize, &[Register]);

fn list(items: impl IntoIterator<Item = impl ToString>) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<String>>().join(", ")
}

impl fmt::Display for Register {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "%{}{}", if self.bits == 64 { "wide" } else { "narrow" }, self.number)
    }
}
