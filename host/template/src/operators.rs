//! The operators whose meaning in minijinja is not Python's. It has no hook for them, so their
//! instructions are swapped for calls to filters that no template can name.

use std::cmp::Ordering;

use minijinja::machinery::{Instruction, Instructions};
use minijinja::value::{Tuple, ValueKind};
use minijinja::{Environment, Error, State, Value};

use crate::environment::invalid;
use crate::row::Keyword;
use crate::{limits, print};

const NOT_CACHED: u8 = u8::MAX;

pub(crate) fn register(environment: &mut Environment<'_>) {
    environment.add_filter("~", concatenate);
    environment.add_filter("%", remainder);
    environment.add_filter("=", limits::storable);
    // Not a filter, which would pay again for text that passes through it.
    environment.add_test("*", |state: &State, value: &Value| {
        limits::reserve_items(state, value).map(|()| true)
    });
    environment.add_filter("[:]", slice);
    environment.add_filter("<in>", is_in);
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
        environment.add_filter(symbol, move |state: &State, a: &Value, b: &Value| {
            order(state, a, b).map(accepts)
        });
    }
}

pub(crate) fn install(instructions: &mut Instructions<'_>) {
    let mut checks = Vec::new();
    let mut end = 0;
    while let Some(instruction) = instructions.get_mut(end) {
        let call = |symbol, operands| Instruction::ApplyFilter(symbol, Some(operands), NOT_CACHED);
        match instruction {
            Instruction::StringConcat => *instruction = call("~", 2),
            Instruction::Rem => *instruction = call("%", 2),
            Instruction::Eq => *instruction = call("==", 2),
            Instruction::Ne => *instruction = call("!=", 2),
            Instruction::Lt => *instruction = call("<", 2),
            Instruction::Lte => *instruction = call("<=", 2),
            Instruction::Gt => *instruction = call(">", 2),
            Instruction::Gte => *instruction = call(">=", 2),
            Instruction::In => *instruction = call("<in>", 2),
            Instruction::Slice => *instruction = call("[:]", 4),
            Instruction::StoreLocal(_) => checks.push((end, Check::Assigned)),
            // The value is on top just before the namespace is looked up.
            Instruction::SetAttr(_) => checks.push((end - 1, Check::Assigned)),
            Instruction::Mul | Instruction::ApplyFilter("batch" | "map" | "slice", ..) => {
                checks.push((end, Check::Repeated));
            }
            _ => {}
        }
        end += 1;
    }
    check_values_at(&checks, instructions);
}

#[derive(Clone, Copy)]
enum Check {
    /// The value on top before the instruction goes into a variable.
    Assigned,
    /// The instruction's result may hold one value many times over, at the price of one.
    Repeated,
}

/// Inserting an instruction would move every jump's target, so each check is a detour past the end.
fn check_values_at(checks: &[(u32, Check)], instructions: &mut Instructions<'_>) {
    let exit = instructions.add(Instruction::Jump(u32::MAX));
    let mut detour = exit + 1;
    for &(place, check) in checks {
        let line = instructions.get_line(place).unwrap_or(1);
        if let Some(instruction) = instructions.get_mut(place) {
            let displaced = std::mem::replace(instruction, Instruction::Jump(detour));
            let steps = match check {
                Check::Assigned => vec![
                    Instruction::ApplyFilter("=", Some(1), NOT_CACHED),
                    displaced,
                ],
                Check::Repeated => vec![
                    displaced,
                    Instruction::DupTop,
                    Instruction::PerformTest("*", Some(1), NOT_CACHED),
                    Instruction::DiscardTop,
                ],
            };
            for step in steps {
                instructions.add_with_line(step, line as u16);
            }
            detour = instructions.add(Instruction::Jump(place + 1)) + 1;
        }
    }
    if let Some(exit) = instructions.get_mut(exit) {
        *exit = Instruction::Jump(detour);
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
    limits::reserve_comparison(state, a, b)?;
    let spells = |word: &Value, other: &Value| {
        Keyword::of(word)
            .is_some_and(|word| other.as_str() == Some(word.text()) || *other == word.meaning())
    };
    Ok(a == b || spells(a, b) || spells(b, a))
}

fn is_in(state: &State, item: &Value, container: &Value) -> Result<bool, Error> {
    if item.is_undefined() {
        print::to_text(state, item)?;
    }
    if container.is_none() {
        return Err(invalid("cannot look for an item in none"));
    }
    let container = Keyword::as_text(container);
    Ok(minijinja::tests::is_in(state, item, &container)?
        || match Keyword::of(item) {
            Some(word) => {
                minijinja::tests::is_in(state, &word.text().into(), &container)?
                    || minijinja::tests::is_in(state, &word.meaning(), &container)?
            }
            None => false,
        })
}

/// minijinja slices a null into an empty list, which would put `[]` in a prompt.
fn slice(
    state: &State,
    value: &Value,
    start: Option<i64>,
    stop: Option<i64>,
    step: Option<i64>,
) -> Result<Value, Error> {
    require_defined([value])?;
    let value = Keyword::as_text(value);
    let step = step.unwrap_or(1);
    let refused = || invalid(format!("cannot slice {} in steps of {step}", value.kind()));
    let length = value.len().filter(|_| step != 0).ok_or_else(refused)? as i64;
    // Backwards, a slice runs from `start` down to just above `stop`.
    let (low, high, shift) = if step > 0 {
        (start, stop, 0)
    } else {
        (stop, start, 1)
    };
    let place = |index: i64| {
        let index = if index < 0 { index + length } else { index };
        index.saturating_add(shift).clamp(0, length) as usize
    };
    let skipped = low.map_or(0, place);
    let taken = high.map_or(length as usize, place).saturating_sub(skipped);
    fn pick<T>(items: impl Iterator<Item = T>, step: i64) -> impl Iterator<Item = T> {
        let mut items = Vec::from_iter(items);
        if step < 0 {
            items.reverse();
        }
        items.into_iter().step_by(step.unsigned_abs() as usize)
    }
    match (value.as_str(), value.kind()) {
        (Some(text), _) if step == 1 && text.is_ascii() => Ok(text[skipped..][..taken].into()),
        (Some(text), _) => {
            Ok(String::from_iter(pick(text.chars().skip(skipped).take(taken), step)).into())
        }
        (_, ValueKind::Seq | ValueKind::Iterable) => {
            state.consume_fuel((skipped + taken) as u64)?;
            let items = Vec::from_iter(pick(value.try_iter()?.skip(skipped).take(taken), step));
            Ok(if value.is_tuple() {
                Tuple::from(items).into()
            } else {
                items.into()
            })
        }
        _ => Err(refused()),
    }
}

/// minijinja orders any two values, which would let a null or a text pass for a small or large number.
fn order(state: &State, a: &Value, b: &Value) -> Result<Ordering, Error> {
    use ValueKind::{Bool, Iterable, Number, Seq, String};
    require_defined([a, b])?;
    match (a.kind(), b.kind()) {
        (Number | Bool, Number | Bool) | (String, String) | (Seq | Iterable, Seq | Iterable) => {
            limits::reserve_comparison(state, a, b).map(|()| a.cmp(b))
        }
        (a, b) => Err(invalid(format!("cannot compare {a} with {b}"))),
    }
}

/// Reading an attribute of an undefined value fails with that value's name.
fn require_defined<const N: usize>(operands: [&Value; N]) -> Result<(), Error> {
    (operands
        .into_iter()
        .filter(|operand| operand.is_undefined()))
    .try_for_each(|operand| operand.get_attr("").map(drop))
}
