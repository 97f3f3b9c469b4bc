//! What a template reads: its columns, their fields, and whether every other name in it exists.
//!
//! minijinja's own list of variables misses those that are sliced or given to a filter block.

use std::collections::{HashMap, HashSet};

use indexmap::{IndexMap, IndexSet};
use minijinja::machinery::ast::{BinOpKind, CallArg, Expr, Filter};
use warpline_core::{Cell, FieldPath, FieldStep, Problem, ValueRef};

use crate::environment::{FILTERS, TESTS};
use crate::{jsonpath, regex};

/// The filters that give one of a list's items.
pub(crate) const PICKING_FILTERS: [&str; 5] = ["first", "last", "max", "min", "random"];
/// The filters that give a list of a list's items.
pub(crate) const REORDERING_FILTERS: [&str; 4] = ["list", "reverse", "sort", "unique"];
/// The filters that test a list's items, and give those that pass.
pub(crate) const SELECTING_FILTERS: [&str; 4] = ["reject", "rejectattr", "select", "selectattr"];

/// How much of a column a template reads.
#[derive(Debug)]
pub(crate) enum Reads {
    Whole,
    Fields(Vec<String>),
}

/// A column, and the way from it to a part of its value.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Path {
    column: String,
    steps: Vec<FieldStep>,
}

impl Path {
    pub(crate) fn then(mut self, step: FieldStep) -> Self {
        self.steps.push(step);
        self
    }

    /// Its value in a row, if only objects' fields lead there.
    pub(crate) fn value_in<'a>(&self, cell: Cell<'a>) -> Option<ValueRef<'a>> {
        (self.steps.iter()).try_fold(cell.value(&self.column)?, |owner, step| {
            match (owner, step) {
                (ValueRef::Json(owner), FieldStep::Field(name)) => owner.get(name).map(Into::into),
                _ => None,
            }
        })
    }
}

/// How plainly a template shows that a value is text, which fixes what `+` and `*` do in every row.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Origin {
    Unknown,
    /// Cut out or joined by the template.
    Made,
    /// Written in the template.
    Written,
}

#[derive(Default)]
pub(crate) struct Survey {
    pub(crate) columns: IndexMap<String, Reads>,
    /// The names that are certainly assigned at this point, each with the part of a column that it
    /// stands for, if that is known.
    pub(crate) locals: Vec<(String, Option<Path>)>,
    /// The names that `set` has assigned on some branch, so that they may not be the column.
    reassigned: HashSet<String>,
    /// For each assigned name, the least plain of its values.
    origins: HashMap<String, Origin>,
    paths: IndexSet<Path>,
    guarded: HashSet<Path>,
    pub(crate) draws_random: bool,
}

impl Survey {
    pub(crate) fn is_local(&self, name: &str) -> bool {
        self.locals.iter().any(|(local, _)| local == name)
    }

    pub(crate) fn bind(&mut self, name: &str, path: Option<Path>, origin: Origin) {
        let known = self.origins.entry(name.into()).or_insert(origin);
        *known = origin.min(*known);
        self.locals.push((name.into(), path));
    }

    pub(crate) fn origin(&self, expression: &Expr<'_>) -> Origin {
        match expression {
            Expr::Const(constant) if constant.value.as_str().is_some() => Origin::Written,
            Expr::Var(variable) if self.is_local(variable.id) => {
                *self.origins.get(variable.id).unwrap_or(&Origin::Unknown)
            }
            Expr::IfExpr(choice) => (choice.false_expr.iter())
                .map(|other| self.origin(other))
                .fold(self.origin(&choice.true_expr), Origin::min),
            Expr::Slice(_) => Origin::Made,
            Expr::Filter(filter) if matches!(filter.name, "format" | "join" | "string") => {
                Origin::Made
            }
            Expr::BinOp(operation) => {
                let (left, right) = (self.origin(&operation.left), self.origin(&operation.right));
                match (operation.op, left.max(right)) {
                    (BinOpKind::Add | BinOpKind::Concat, _)
                        if left.min(right) == Origin::Written =>
                    {
                        Origin::Written
                    }
                    (BinOpKind::Mul, Origin::Written) => Origin::Written,
                    (BinOpKind::Concat, _)
                    | (BinOpKind::Rem, Origin::Written)
                    | (BinOpKind::Add, Origin::Made | Origin::Written) => Origin::Made,
                    _ => Origin::Unknown,
                }
            }
            _ => Origin::Unknown,
        }
    }

    /// Notes a `set`. It may be on a branch, so what the name stood for before is in doubt.
    pub(crate) fn reassign(&mut self, name: &str) {
        self.reassigned.insert(name.into());
        for (_, path) in self.locals.iter_mut().filter(|(local, _)| local == name) {
            *path = None;
        }
    }

    pub(crate) fn read(&mut self, name: &str, field: Option<&str>) {
        if self.is_local(name) {
            return;
        }
        let reads = self.columns.entry(name.into());
        match (reads.or_insert(Reads::Fields(Vec::new())), field) {
            (reads, None) => *reads = Reads::Whole,
            (Reads::Fields(fields), Some(field)) if !fields.iter().any(|other| other == field) => {
                fields.push(field.into());
            }
            _ => {}
        }
    }

    /// Notes the fields that `expression` names. A guard on a field covers its every use.
    pub(crate) fn note(&mut self, expression: &Expr<'_>, is_guarded: bool) {
        let path = self.path(expression);
        if is_guarded {
            self.guarded.extend(path.clone());
        }
        self.paths.extend(path);
    }

    /// Notes the fields of a list's items that a filter names as text.
    pub(crate) fn note_attributes(&mut self, filter: &Filter<'_>) {
        let Some(list) = filter.expr.as_ref().and_then(|list| self.path(list)) else {
            return;
        };
        let is_guarded =
            SELECTING_FILTERS.contains(&filter.name) || keyword(filter, "default").is_some();
        for names in attribute(filter).into_iter().flat_map(|all| all.split(',')) {
            let mut path = list.clone().then(FieldStep::Item);
            for name in names.trim().split('.') {
                path = path.then(match name.parse::<i64>() {
                    Ok(_) => FieldStep::Item,
                    Err(_) => FieldStep::Field(name.into()),
                });
            }
            if is_guarded {
                self.guarded.insert(path.clone());
            }
            self.paths.insert(path);
        }
    }

    /// The part of a column that `expression` gives, or a list like it, if that is known.
    pub(crate) fn path(&self, expression: &Expr<'_>) -> Option<Path> {
        let (owner, step) = match expression {
            Expr::Var(variable) => {
                return match self.locals.iter().rfind(|(name, _)| name == variable.id) {
                    Some((_, path)) => path.clone(),
                    None => (!self.reassigned.contains(variable.id)).then(|| Path {
                        column: variable.id.into(),
                        steps: Vec::new(),
                    }),
                };
            }
            Expr::GetAttr(access) => (&access.expr, FieldStep::Field(access.name.into())),
            Expr::GetItem(access) => {
                let key = access.subscript_expr.as_const().unwrap_or_default();
                let field = key.as_str().map(|name| FieldStep::Field(name.into()));
                (&access.expr, field.unwrap_or(FieldStep::Item))
            }
            Expr::Slice(slice) => return self.path(&slice.expr),
            Expr::Filter(filter) if PICKING_FILTERS.contains(&filter.name) => {
                (filter.expr.as_ref()?, FieldStep::Item)
            }
            Expr::Filter(filter)
                if REORDERING_FILTERS.contains(&filter.name)
                    || SELECTING_FILTERS.contains(&filter.name) =>
            {
                return self.path(filter.expr.as_ref()?);
            }
            _ => return None,
        };
        Some(self.path(owner)?.then(step))
    }

    /// The whole column that a variable may stand for.
    pub(crate) fn column(&self, expression: &Expr<'_>) -> Option<String> {
        match expression {
            Expr::Var(variable) if !self.is_local(variable.id) => Some(variable.id.into()),
            Expr::Var(_) => (self.path(expression))
                .and_then(|path| path.steps.is_empty().then_some(path.column)),
            _ => None,
        }
    }

    pub(crate) fn stands_for_field(&self, expression: &Expr<'_>) -> bool {
        (self.path(expression))
            .is_some_and(|path| matches!(path.steps.last(), Some(FieldStep::Field(_))))
    }

    pub(crate) fn fields(&self) -> Vec<FieldPath> {
        let is_guarded = |path: &Path| {
            let mut owner = path.clone();
            while !self.guarded.contains(&owner) {
                if owner.steps.pop().is_none() {
                    return false;
                }
            }
            true
        };
        let field = |path: &Path| FieldPath {
            column: path.column.clone(),
            steps: path.steps.clone(),
            is_guarded: is_guarded(path),
            named_at: Vec::new(),
        };
        let inside_columns = self.paths.iter().filter(|path| !path.steps.is_empty());
        inside_columns.map(field).collect()
    }
}

/// The field of each item that a list filter is told to use, if the template spells it out.
pub(crate) fn attribute<'f>(filter: &'f Filter<'_>) -> Option<&'f str> {
    match filter.name {
        "groupby" | "rejectattr" | "selectattr" | "sum" => literal(filter.args.first()?),
        _ => literal(keyword(filter, "attribute")?),
    }
}

pub(crate) fn keyword<'f, 'a>(filter: &'f Filter<'a>, name: &str) -> Option<&'f CallArg<'a>> {
    (filter.args.iter()).find(|argument| matches!(argument, CallArg::Kwarg(key, _) if *key == name))
}

fn literal<'f>(argument: &'f CallArg<'_>) -> Option<&'f str> {
    match argument {
        CallArg::Pos(value) | CallArg::Kwarg("attribute", value) => written_text(value),
        _ => None,
    }
}

pub(crate) fn written_text<'f>(expression: &'f Expr<'_>) -> Option<&'f str> {
    match expression {
        Expr::Const(constant) => constant.value.as_str(),
        _ => None,
    }
}

/// Whether a filter is `random`, or a `map` that may apply it.
pub(crate) fn draws_random(filter: &Filter<'_>) -> bool {
    match (filter.name, filter.args.first()) {
        ("map", Some(name @ (CallArg::Pos(_) | CallArg::PosSplat(_)))) => {
            literal(name).is_none_or(|name| matches!(name, "map" | "random"))
        }
        (name, _) => name == "random",
    }
}

/// Also checks the filter, test, path or pattern that some filters take as text.
pub(crate) fn check_filter(filter: &Filter<'_>) -> Result<(), Problem> {
    known("filter", filter.name, FILTERS)?;
    let literal = |index| match filter.args.get(index) {
        Some(argument @ CallArg::Pos(_)) => literal(argument),
        _ => None,
    };
    match (filter.name, literal(0), literal(1)) {
        ("map", Some(name), _) => {
            known("filter", name, FILTERS).and_then(|()| regex::check(name, &filter.args[1..]))
        }
        ("select" | "reject", Some(name), _) | ("selectattr" | "rejectattr", _, Some(name)) => {
            known("test", name, TESTS)
        }
        ("jsonpath", Some(path), _) => jsonpath::parse(path)
            .map(drop)
            .map_err(|cause| Problem::new(cause).fix("write it like `$.items[*].name`")),
        (name, ..) => regex::check(name, &filter.args),
    }
}

pub(crate) fn known(kind: &str, name: &str, names: &str) -> Result<(), Problem> {
    match names.split_whitespace().any(|other| other == name) {
        true => Ok(()),
        false => Err(Problem::unknown(kind, name, names.split_whitespace())),
    }
}
