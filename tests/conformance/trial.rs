//! Tries one case on a device and on the host.

use crate::compare::{bound, distance, is_signalling_nan, show};
use crate::operands;
use conformance_kernels::{Answer, Case, Group, Operands};
use ndstream::ndarray::Array1;
use ndstream::{Device, DeviceArray, Result};
use std::panic::catch_unwind;

const POISON: Answer = [[0xa5a5_5a5a_a5a5_5a5a; 2]; 2];

pub struct Trial<'a> {
    pub device: &'a Device,
    pub group: &'a Group,
    pub number: usize,
}

impl Trial<'_> {
    /// What agreed, or what did not. The device may be lost afterwards.
    pub fn run(&self) -> Result<String, String> {
        let case = &self.group.cases[self.number];
        let must_trap = self.group.kernel.name().starts_with("panics");
        // The CPU device calls the very code that it is compared with, so it only checks the suite.
        let thorough = self.device.info().is_gpu() || must_trap;
        let (mut rows, mut expected, mut panicking) = (Vec::new(), Vec::new(), None);
        let (on_host, number) = (self.group.on_host, self.number as u32);
        for row in
            operands::rows(&case.operands, thorough, &mut fastrand::Rng::with_seed(number.into()))
        {
            // Rust lets a function such as `powf` treat a signalling NaN as a quiet one, or not.
            let mut operands = case.operands.iter().zip(row);
            if !case.bound.is_empty() && operands.any(|(&kind, x)| is_signalling_nan(kind, x)) {
                continue;
            }
            match catch_unwind(|| on_host(&row, number)) {
                Ok(answer) => {
                    rows.push(row);
                    expected.push(answer);
                }
                Err(_) => panicking = Some(row),
            }
        }
        if rows.is_empty() {
            return Err("every operand panics on the host".into());
        }

        let answers = self.on_device(&rows).map_err(|error| error.to_string())?;
        let agreement = judge(case, &rows, &expected, &answers)?;
        if !must_trap {
            return Ok(agreement);
        }
        let row = panicking.ok_or("no operand panics on the host")?;
        match self.on_device(&[row]) {
            Err(error) if error.is_sticky() => Ok(format!("{agreement}, and a trap")),
            other => Err(format!("({}) panics, but gave {other:x?}", show_operands(case, &row))),
        }
    }

    fn on_device(&self, rows: &[Operands]) -> Result<Vec<Answer>> {
        let operands = DeviceArray::from_array(self.device, &Array1::from(rows.to_vec()))?;
        let mut answers =
            DeviceArray::from_array(self.device, &Array1::from_elem(rows.len(), POISON))?;
        let arguments = (&operands, self.number as u32, &mut answers);
        self.device.stream()?.launch(self.group.kernel, arguments)?.synchronize()?;
        Ok(answers.to_array()?.to_vec())
    }
}

fn judge(
    case: &Case,
    rows: &[Operands],
    expected: &[Answer],
    answers: &[Answer],
) -> Result<String, String> {
    let apart = |row: usize| distance(case.answer, &expected[row], &answers[row]);
    let (allowed, count) = (bound(case), rows.len());
    let worst = (0..count).rev().max_by_key(|&row| apart(row)).expect("there are rows");
    if apart(worst) <= allowed {
        return Ok(match allowed {
            0 => format!("{count} values"),
            _ => format!("{count} values, within {} of {allowed} ulp", apart(worst)),
        });
    }
    let wrong = (0..count).filter(|&row| apart(row) > allowed).count();
    let [got, wanted] = [answers, expected].map(|all| all[worst].map(|x| show(case.answer, x)));
    let operands = show_operands(case, &rows[worst]);
    Err(format!("{wrong} of {count} values differ: ({operands}) gave {got:?}, not {wanted:?}"))
}

fn show_operands(case: &Case, row: &Operands) -> String {
    let shown = case.operands.iter().zip(row).map(|(&kind, &words)| show(kind, words));
    shown.collect::<Vec<_>>().join(", ")
}
