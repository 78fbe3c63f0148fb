//! Cuts the kernels' PTX into a module for each kernel, and a template for each piece of closures.
//!
//! The driver does not inline a function, so the host copies a piece's body to each place that uses
//! it. There its parameters and results are registers. A template has `#000` to `#999` for
//! those, `#_` where a hole is to be filled, and `#@` where a formula may be fused in. A body that is in any other form than
//! expected here fails the build, so that it cannot fail a user's job.

use std::fmt::Write;

const PREFIX: &str = "piece_";
const STAMP: &str = "_stamp";
const RESULT: &str = "func_retval0";

/// Rust cannot declare a kernel's launch bounds, so the module of each sort declares them: a block's threads,
/// and how many blocks a multiprocessor is to hold. The assembler would otherwise use so many registers that
/// it holds one. With more blocks than these, the elements would no longer stay in registers.
fn launch_bounds(kernel: &str) -> Option<&'static str> {
    match kernel {
        "sort_pass_32_kernel" | "sort_tiles_32_kernel" => Some(".maxntid 256 .minnctapersm 3"),
        "sort_pass_64_kernel" | "sort_tiles_64_kernel" => Some(".maxntid 256 .minnctapersm 2"),
        _ => None,
    }
}

/// A name, and its PTX.
type Item = (String, String);

pub struct Cut {
    /// Rust source for `host/runtime/device/builtin.rs`: each kernel's name, and a module of it alone.
    pub kernels: String,
    /// Rust source for `host/codegen/template.rs`.
    pub templates: String,
}

/// `modules` are for ever newer GPUs. Only the first has whole kernels.
pub fn cut(modules: &[String]) -> Result<Cut, String> {
    let (mut headers, mut entries, mut helpers): (Vec<String>, Vec<Item>, Vec<Item>) =
        Default::default();
    let mut pieces: Vec<(Item, usize)> = Vec::new();
    for (module, ptx) in modules.iter().enumerate() {
        // The first line names the compiler, and each module keeps it.
        let mut header: String = ptx.split_inclusive('\n').take(1).collect();
        for text in items(ptx) {
            let item: Item = (name_of(&text).to_owned(), text.clone());
            if item.0.starts_with(PREFIX) {
                pieces.push((item, module));
            } else if [".version", ".target", ".address_size"]
                .iter()
                .any(|start| text.starts_with(start))
            {
                header += &text;
            } else if text.starts_with(".visible .entry") {
                let with = |bounds: &str| text.replacen("\n{\n", &format!("\n{bounds}\n{{\n"), 1);
                entries.push((item.0.clone(), launch_bounds(&item.0).map_or(item.1, with)));
            } else if !helpers.contains(&item) {
                helpers.push(item);
            }
        }
        headers.push(header);
    }
    pieces.sort();

    let mut templates = format!("static HEADERS: &[&str] = &{headers:?};\n");
    let texts: Vec<&String> = helpers.iter().map(|(_, text)| text).collect();
    templates += &format!("static HELPERS: &[&str] = &{texts:?};\n");
    templates += "static TEMPLATES: &[Template] = &[\n";
    for ((name, item), module) in &pieces {
        let fields = template(name, item).map_err(|problem| format!("`{name}`: {problem}"))?;
        let helpers = helpers_of(item, &helpers);
        let name = &name[PREFIX.len()..];
        let _ = writeln!(
            templates,
            "Template {{ name: {name:?}, {fields}, helpers: &{helpers:?}, header: {module} }},"
        );
    }
    let kernels = format!("{:?}", kernel_modules(&headers[0], &entries, &helpers));
    Ok(Cut { kernels, templates: templates + "];\n" })
}

/// Each kernel with what it needs, and with the entry point that holds its stamp.
fn kernel_modules(header: &str, entries: &[Item], helpers: &[Item]) -> Vec<Item> {
    let module = |(name, item): &Item| {
        let mut needed = helpers_of(item, helpers);
        needed.sort();
        let with_stamp = entries.iter().filter(|(entry, _)| entry.trim_end_matches(STAMP) == name);
        let items = needed.iter().map(|&number| &helpers[number]).chain(with_stamp);
        (name.clone(), items.fold(header.to_owned(), |module, (_, text)| module + text))
    };
    entries.iter().filter(|(name, _)| !name.ends_with(STAMP)).map(module).collect()
}

/// The module's directives, declarations and functions.
fn items(ptx: &str) -> Vec<String> {
    let (mut items, mut depth) = (Vec::<String>::new(), 0);
    for line in ptx.lines() {
        let code = line.split("//").next().unwrap_or("");
        // A kernel's own directives, such as `.maxntid`, come before its body.
        let is_open = items.last().is_some_and(|item| item.contains('(') && item.ends_with(")\n"));
        if depth == 0 && line.starts_with('.') && !is_open {
            items.push(String::new());
        }
        if let Some(item) = items.last_mut().filter(|_| depth > 0 || !code.trim().is_empty()) {
            *item += line;
            item.push('\n');
        }
        depth = depth + code.matches('{').count() - code.matches('}').count();
    }
    items
}

/// The first word that is neither a directive, a number nor a function's result.
fn name_of(item: &str) -> &str {
    let is_name = |word: &&str| word.starts_with(|c: char| c.is_alphabetic() || c == '_');
    let words = item.split(|c: char| c.is_whitespace() || "()[];".contains(c));
    words.filter(is_name).find(|&word| word != RESULT).unwrap_or("")
}

/// The numbers of the tables and library functions that `item` needs, directly or not.
fn helpers_of(item: &str, helpers: &[Item]) -> Vec<usize> {
    let mut needed: Vec<usize> = Vec::new();
    let mut pending = vec![item];
    while let Some(text) = pending.pop() {
        for (number, (name, helper)) in helpers.iter().enumerate() {
            if text.contains(name) && !needed.contains(&number) {
                needed.push(number);
                pending.push(helper);
            }
        }
    }
    needed
}

/// A register that stands for part of a parameter or of the result.
struct Register {
    parameter: String,
    offset: usize,
    bits: usize,
}

/// Reads `.param .b32 name`, or `.param .align 4 .b8 name[8]` for several registers.
fn registers_of(declaration: &str) -> Option<Vec<Register>> {
    let words: Vec<&str> = declaration.split([' ', '[', ']', ')', ',', '\n']).collect();
    let (name, width, bytes): (&str, usize, usize) = match words[..] {
        [".b32", name, ..] => (name, 4, 4),
        [".b64", name, ..] => (name, 8, 8),
        [".align", width, ".b8", name, bytes, ..] => {
            (name, width.parse().ok()?, bytes.parse().ok()?)
        }
        _ => return None,
    };
    let register = |offset: usize| Register { parameter: name.into(), offset, bits: 8 * width };
    Some((0..bytes).step_by(width).map(register).collect())
}

/// The fields of the piece's `Template`, other than its name and its helpers.
fn template(name: &str, item: &str) -> Result<String, String> {
    let (signature, body) = item.split_once("\n{\n").ok_or("it has no body")?;
    let declared = signature.split(".param ").skip(1).map(registers_of);
    let declared: Vec<Vec<Register>> =
        declared.collect::<Option<_>>().ok_or("a parameter is not made of registers")?;
    let (results, mut registers): (Vec<Register>, Vec<Register>) =
        declared.into_iter().flatten().partition(|register| register.parameter == RESULT);
    let operands = registers.len();
    registers.extend(results);

    let lines = body.lines().map(|line| line.split_whitespace().collect::<Vec<&str>>().join(" "));
    let mut lines: Vec<String> = lines.filter(|line| !line.is_empty()).collect();
    lines.pop();
    name_long_parameters(&mut lines);
    let mut text = String::new();
    for (number, line) in lines.iter().enumerate() {
        let words: Vec<&str> =
            line.split([' ', ',', ';']).filter(|word| !word.is_empty()).collect();
        match words[..] {
            ["//", "hole", ..] if text.contains("#_") => {
                return Err("the compiler has copied its hole".into());
            }
            ["//", "hole", "answers", answer] => {
                text += &format!("#_mov.b32 {answer}, #{};\n", add_for_hole(&mut registers, 32));
            }
            ["//", "hole", ref values @ ..] => {
                for value in values {
                    text += &format!("mov.b64 #{}, {value};\n", add_for_hole(&mut registers, 64));
                }
                text += "#_";
            }
            ["//", "formula", ref marked @ ..] => text += &format!("#@{}\n", marked.join(" ")),
            ["//", ..] => {}
            ["mov.b32" | "mov.b64", to, from] if to == from => {}
            ["ret"] if number + 1 == lines.len() => {}
            ["ret"] => text += &format!("bra $end_of_{name};\n"),
            _ if line.contains(PREFIX) || line.contains(RESULT) => {
                text += &as_move(&words, &registers).ok_or(format!("`{line}` is not a move"))?
            }
            _ if line.contains('#') => return Err(format!("`{line}` has a `#`")),
            _ => text += &format!("{line}\n"),
        }
    }
    if text.contains("$end_of_") {
        text += &format!("$end_of_{name}:\n");
    }

    let is_work =
        |line: &&str| line.ends_with(';') && !line.starts_with('.') && !line.contains('#');
    let instructions = text.lines().filter(is_work).count();
    let bits: Vec<usize> = registers.iter().map(|register| register.bits).collect();
    let (operands, results) = bits.split_at(operands);
    Ok(format!(
        "operands: &{operands:?}, results: &{results:?}, instructions: {instructions}, text: {text:?}"
    ))
}

/// The compiler fetches the words of a long parameter through its address. This names the parameter instead, as
/// the fetch of a short one does.
fn name_long_parameters(lines: &mut Vec<String>) {
    let address_of = |line: &String| {
        let (register, parameter) =
            line.strip_prefix("mov.u64 ")?.strip_suffix(';')?.split_once(", ")?;
        parameter.starts_with(PREFIX).then(|| (register.to_owned(), parameter.to_owned()))
    };
    let addresses: Vec<(String, String)> = lines.iter().filter_map(address_of).collect();
    lines.retain(|line: &String| address_of(line).is_none());
    for (register, parameter) in addresses {
        for line in lines.iter_mut() {
            if line.starts_with("ld.local.")
                && ['+', ']'].iter().any(|end: &char| line.contains(&format!("[{register}{end}")))
            {
                *line = line
                    .replace("ld.local.", "ld.param.")
                    .replace(&format!("[{register}"), &format!("[{parameter}"));
            }
        }
    }
}

/// Adds a register through which a skeleton and its hole pass a value, and returns its mark.
fn add_for_hole(registers: &mut Vec<Register>, bits: usize) -> String {
    registers.push(Register { parameter: String::new(), offset: 0, bits });
    mark(registers.len() - 1)
}

/// Turns the fetch of a whole parameter, or the return of a whole result, into a move.
fn as_move(words: &[&str], registers: &[Register]) -> Option<String> {
    let &[instruction, first, second] = words else { return None };
    let (verb, kind) = instruction.split_once(".param.")?;
    let (place, other) = if verb == "ld" { (second, first) } else { (first, second) };
    let place = place.strip_prefix('[')?.strip_suffix(']')?;
    let (parameter, offset) = place.split_once('+').unwrap_or((place, "0"));
    let (offset, bits): (usize, usize) = (offset.parse().ok()?, kind[1..].parse().ok()?);
    let is_accessed = |register: &Register| {
        (&*register.parameter, register.offset, register.bits) == (parameter, offset, bits)
    };
    let number = mark(registers.iter().position(is_accessed)?);
    // A load may also widen, which a move would not.
    let is_long = other.starts_with("%rd") || other.starts_with("%fd");
    if other.starts_with('%') && is_long != (bits == 64) {
        return None;
    }
    Some(match verb {
        "ld" => format!("mov.{kind} {other}, #{number};\n"),
        _ => format!("mov.{kind} #{number}, {other};\n"),
    })
}

/// The three digits that stand for a register in a template.
fn mark(number: usize) -> String {
    format!("{number:03}")
}
