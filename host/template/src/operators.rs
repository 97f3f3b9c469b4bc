//! The operators whose meaning in minijinja is not Python's. It has no hook for them, so their
//! instructions are swapped for calls to filters that no template can name.

use std::cmp::Ordering;

use minijinja::machinery::{Instruction, Instructions};
use minijinja::value::ValueKind;
use minijinja::{Environment, Error, State, Value};

use crate::environment::invalid;
use crate::row::Keyword;
use crate::{limits, print};

const NOT_CACHED: u8 = u8::MAX;

pub(crate) fn register(environment: &mut Environment<'_>) {
    environment.add_filter("~", concatenate);
    environment.add_filter("%", remainder);
    environment.add_filter("=", limits::storable);
    environment.add_filter("==", equal);
    environment.add_filter("!=", |state: &State, a: &Value, b: &Value| {
        equal(state, a, b).map(|equal| !equal)
    });
    for (symbol, accepts) in [
        ("<", Ordering::is_lt as fn(_) -> _),
        ("<=", Ordering::is_le),
        (">", Ordering::is_gt),
        (">=", Ordering::is_ge),
    ] {
        environment.add_filter(symbol, move |a: &Value, b: &Value| order(a, b).map(accepts));
    }
}

pub(crate) fn install(instructions: &mut Instructions<'_>) {
    let mut assignments = Vec::new();
    let mut end = 0;
    while let Some(instruction) = instructions.get_mut(end) {
        let symbol = match instruction {
            Instruction::StringConcat => Some("~"),
            Instruction::Rem => Some("%"),
            Instruction::Eq => Some("=="),
            Instruction::Ne => Some("!="),
            Instruction::Lt => Some("<"),
            Instruction::Lte => Some("<="),
            Instruction::Gt => Some(">"),
            Instruction::Gte => Some(">="),
            _ => None,
        };
        match (symbol, &instruction) {
            (Some(symbol), _) => {
                *instruction = Instruction::ApplyFilter(symbol, Some(2), NOT_CACHED);
            }
            (_, Instruction::StoreLocal(_)) => assignments.push(end),
            // The value is on top just before the namespace is looked up.
            (_, Instruction::SetAttr(_)) => assignments.push(end - 1),
            _ => {}
        }
        end += 1;
    }
    check_values_at(&assignments, instructions, end);
}

/// Inserting an instruction would move every jump's target, so each check is a detour past the end.
fn check_values_at(places: &[u32], instructions: &mut Instructions<'_>, end: u32) {
    const DETOUR_LENGTH: u32 = 3;
    let mut detour = end + 1;
    instructions.add(Instruction::Jump(
        detour + DETOUR_LENGTH * places.len() as u32,
    ));
    for &place in places {
        if let Some(instruction) = instructions.get_mut(place) {
            let displaced = std::mem::replace(instruction, Instruction::Jump(detour));
            instructions.add(Instruction::ApplyFilter("=", Some(1), NOT_CACHED));
            instructions.add(displaced);
            instructions.add(Instruction::Jump(place + 1));
            detour += DETOUR_LENGTH;
        }
    }
}

fn concatenate(state: &State, a: &Value, b: &Value) -> Result<String, Error> {
    Ok([print::to_text(state, a)?, print::to_text(state, b)?].concat())
}

fn remainder(state: &mut State, a: &Value, b: &Value) -> Result<Value, Error> {
    if a.kind() == ValueKind::String {
        let arguments: Vec<Value> = match b.is_tuple() {
            true => b.try_iter()?.collect(),
            false => vec![b.clone()],
        };
        return state.apply_filter("format", &[std::slice::from_ref(a), &arguments].concat());
    }
    require_defined([a, b])?;
    let refused = || invalid(format!("cannot calculate {a:?} % {b:?}"));
    if a.is_integer() && b.is_integer() {
        let (a, b): (i128, i128) = (a.clone().try_into()?, b.clone().try_into()?);
        let rest = a.checked_rem(b).ok_or_else(refused)?;
        return Ok((rest
            + if rest != 0 && (rest < 0) != (b < 0) {
                b
            } else {
                0
            })
        .into());
    }
    match (f64::try_from(a.clone()), f64::try_from(b.clone())) {
        (Ok(a), Ok(b)) if b != 0.0 => Ok(match a % b {
            0.0 => 0.0_f64.copysign(b),
            rest if (rest < 0.0) != (b < 0.0) => rest + b,
            rest => rest,
        }
        .into()),
        _ => Err(refused()),
    }
}

fn equal(state: &State, a: &Value, b: &Value) -> Result<bool, Error> {
    for operand in [a, b].into_iter().filter(|operand| operand.is_undefined()) {
        print::to_text(state, operand)?;
    }
    state.consume_fuel(a.as_object().and(a.len().min(b.len())).unwrap_or(0) as u64)?;
    let spells = |word: &Value, other: &Value| {
        Keyword::of(word)
            .is_some_and(|word| other.as_str() == Some(word.text()) || *other == word.meaning())
    };
    Ok(a == b || spells(a, b) || spells(b, a))
}

/// minijinja orders any two values, which would let a null or a text pass for a small or large number.
fn order(a: &Value, b: &Value) -> Result<Ordering, Error> {
    use ValueKind::{Bool, Iterable, Number, Seq, String};
    require_defined([a, b])?;
    match (a.kind(), b.kind()) {
        (Number | Bool, Number | Bool) | (String, String) | (Seq | Iterable, Seq | Iterable) => {
            Ok(a.cmp(b))
        }
        (a, b) => Err(invalid(format!("cannot compare {a} with {b}"))),
    }
}

/// Reading an attribute of an undefined value fails with that value's name.
fn require_defined(operands: [&Value; 2]) -> Result<(), Error> {
    (operands
        .into_iter()
        .filter(|operand| operand.is_undefined()))
    .try_for_each(|operand| operand.get_attr("").map(drop))
}
