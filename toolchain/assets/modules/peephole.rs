//! The compiler's last pass: it avoids instructions that NVIDIA's assembler gets wrong.
//!
//! `ptxas` negates a 16-bit integer in 32 bits, and takes the result to be sign-extended already.
//! So `-i16::MIN` becomes 32768 when it is widened or compared. A subtraction from zero and an
//! absolute value go the same way, but a multiplication by -1 wraps as it should.
//!
//! This cannot be done earlier, since libNVVM turns any other spelling back into a negation. This
//! file becomes a module of `rustc_codegen_nvvm`.

pub(crate) fn avoid_16_bit_negation(ptx: &str) -> String {
    ptx.split_inclusive('\n').map(|line| replacement(line).unwrap_or_else(|| line.into())).collect()
}

fn replacement(line: &str) -> Option<String> {
    let (instruction, operands) = line.trim().strip_suffix(';')?.split_once(' ')?;
    let operands: Vec<&str> = operands.split(',').map(str::trim).collect();
    Some(match (instruction, &operands[..]) {
        ("neg.s16", [to, a]) => format!("\tmul.lo.s16 \t{to}, {a}, -1;\n"),
        ("sub.s16", [to, a, b]) => format!("\tmad.lo.s16 \t{to}, {b}, -1, {a};\n"),
        ("abs.s16", [to, a]) => format!(
            "\t{{ .reg .b16 negated; mul.lo.s16 negated, {a}, -1; max.s16 {to}, {a}, negated; }}\n"
        ),
        _ => return None,
    })
}
