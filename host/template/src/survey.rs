//! One walk over a template: which columns it reads, and whether every other name in it exists.
//!
//! minijinja's own list of variables misses those that are sliced or given to a filter block.

use minijinja::machinery::ast::{Call, CallArg, Expr, Filter, Macro, Stmt};
use warpline_core::Problem;

use crate::environment::{FILTERS, FUNCTIONS, TESTS};
use crate::json;
use crate::methods::METHODS;

/// How much of a column a template reads.
#[derive(Debug)]
pub(crate) enum Reads {
    Whole,
    Fields(Vec<String>),
}

type Checked = Result<(), Problem>;

pub(crate) fn columns_read(template: &Stmt<'_>) -> Result<Vec<(String, Reads)>, Problem> {
    let mut survey = Survey::default();
    survey.statement(template)?;
    Ok(survey.columns)
}

#[derive(Default)]
struct Survey<'a> {
    columns: Vec<(String, Reads)>,
    /// The names that are certainly assigned at this point.
    locals: Vec<&'a str>,
}

impl<'a> Survey<'a> {
    fn statement(&mut self, statement: &Stmt<'a>) -> Checked {
        match statement {
            Stmt::Template(template) => self.block(&template.children).map(drop),
            Stmt::EmitRaw(_) | Stmt::Break(_) | Stmt::Continue(_) => Ok(()),
            Stmt::EmitExpr(emit) => self.expression(&emit.expr),
            Stmt::Do(action) => self.call(&action.call),
            Stmt::IfCond(branch) => {
                self.expression(&branch.expr)?;
                let mut assigned = self.block(&branch.true_body)?;
                let otherwise = self.block(&branch.false_body)?;
                assigned.retain(|name| otherwise.contains(name));
                self.locals.append(&mut assigned);
                Ok(())
            }
            Stmt::ForLoop(each) => {
                self.expression(&each.iter)?;
                self.scoped(|survey| {
                    survey.locals.push("loop");
                    survey.assign(&each.target)?;
                    survey.expressions(&each.filter_expr)?;
                    survey.block(&each.body).map(drop)
                })?;
                self.block(&each.else_body).map(drop)
            }
            Stmt::WithBlock(with) => self
                .scoped(|survey| {
                    for (target, value) in &with.assignments {
                        survey.expression(value)?;
                        survey.assign(target)?;
                    }
                    survey.block(&with.body).map(drop)
                })
                .map(drop),
            Stmt::Set(set) => {
                self.expression(&set.expr)?;
                self.assign(&set.target)
            }
            Stmt::SetBlock(set) => {
                self.block(&set.body)?;
                self.expressions(&set.filter)?;
                self.assign(&set.target)
            }
            Stmt::FilterBlock(block) => {
                self.block(&block.body)?;
                self.expression(&block.filter)
            }
            Stmt::Macro(definition) => {
                self.locals.push(definition.name);
                self.macro_body(definition)
            }
            Stmt::CallBlock(block) => {
                self.call(&block.call)?;
                self.macro_body(&block.macro_decl)
            }
            Stmt::AutoEscape(_) => Err(Problem::new("`autoescape` is not supported")
                .fix("use the `escape` filter on each value")),
            Stmt::Block(_)
            | Stmt::Extends(_)
            | Stmt::Include(_)
            | Stmt::Import(_)
            | Stmt::FromImport(_) => Err(Problem::new(
                "`block`, `extends`, `import` and `include` are not supported: a template stands alone",
            )
            .fix("put shared text in an expression column")),
        }
    }

    /// Returns the names that `walk` assigned, which then go out of scope.
    fn scoped(&mut self, walk: impl FnOnce(&mut Self) -> Checked) -> Result<Vec<&'a str>, Problem> {
        let outer = self.locals.len();
        walk(self)?;
        Ok(self.locals.split_off(outer))
    }

    fn block(&mut self, body: &[Stmt<'a>]) -> Result<Vec<&'a str>, Problem> {
        self.scoped(|survey| body.iter().try_for_each(|inner| survey.statement(inner)))
    }

    fn macro_body(&mut self, definition: &Macro<'a>) -> Checked {
        self.scoped(|survey| {
            survey.locals.push("caller");
            (definition.args.iter()).try_for_each(|argument| survey.assign(argument))?;
            survey.expressions(&definition.defaults)?;
            survey.block(&definition.body).map(drop)
        })
        .map(drop)
    }

    fn assign(&mut self, target: &Expr<'a>) -> Checked {
        match target {
            Expr::Var(variable) => {
                self.locals.push(variable.id);
                Ok(())
            }
            Expr::List(list) => list.items.iter().try_for_each(|item| self.assign(item)),
            Expr::Tuple(tuple) => tuple.items.iter().try_for_each(|item| self.assign(item)),
            namespace_field => self.expression(namespace_field),
        }
    }

    fn expressions<'e>(&mut self, all: impl IntoIterator<Item = &'e Expr<'a>>) -> Checked
    where
        'a: 'e,
    {
        all.into_iter().try_for_each(|one| self.expression(one))
    }

    fn expression(&mut self, expression: &Expr<'a>) -> Checked {
        let operands: Vec<&Expr<'a>> = match expression {
            Expr::Const(_) => vec![],
            Expr::Var(variable) => {
                self.read(variable.id, None);
                vec![]
            }
            Expr::GetAttr(access) => match &access.expr {
                Expr::Var(variable) => {
                    self.read(variable.id, Some(access.name));
                    vec![]
                }
                owner => vec![owner],
            },
            Expr::GetItem(access) => vec![&access.expr, &access.subscript_expr],
            Expr::Slice(slice) => std::iter::once(&slice.expr)
                .chain(
                    [&slice.start, &slice.stop, &slice.step]
                        .into_iter()
                        .flatten(),
                )
                .collect(),
            Expr::UnaryOp(operation) => vec![&operation.expr],
            Expr::BinOp(operation) => vec![&operation.left, &operation.right],
            Expr::Compare(chain) => std::iter::once(&chain.expr)
                .chain(chain.ops.iter().map(|link| &link.expr))
                .collect(),
            Expr::IfExpr(choice) => [&choice.true_expr, &choice.test_expr]
                .into_iter()
                .chain(&choice.false_expr)
                .collect(),
            Expr::Filter(filter) => {
                check_filter(filter)?;
                filter.expr.iter().chain(values(&filter.args)).collect()
            }
            Expr::Test(test) => {
                known("test", test.name, TESTS)?;
                (std::iter::once(&test.expr).chain(values(&test.args))).collect()
            }
            Expr::Call(call) => return self.call(call),
            Expr::List(list) => list.items.iter().collect(),
            Expr::Tuple(tuple) => tuple.items.iter().collect(),
            Expr::Map(map) => map.keys.iter().chain(&map.values).collect(),
        };
        self.expressions(operands)
    }

    fn call(&mut self, call: &Call<'a>) -> Checked {
        match &call.expr {
            Expr::Var(function) if self.locals.contains(&function.id) => {}
            Expr::Var(function) => known("function", function.id, FUNCTIONS)?,
            Expr::GetAttr(method) => {
                known("method", method.name, METHODS)?;
                self.expression(&method.expr)?;
            }
            callee => self.expression(callee)?,
        }
        self.expressions(values(&call.args))
    }

    fn read(&mut self, name: &str, field: Option<&str>) {
        if self.locals.contains(&name) {
            return;
        }
        let known = self.columns.iter().position(|(column, _)| column == name);
        let index = known.unwrap_or_else(|| {
            self.columns.push((name.into(), Reads::Fields(Vec::new())));
            self.columns.len() - 1
        });
        match (&mut self.columns[index].1, field) {
            (reads, None) => *reads = Reads::Whole,
            (Reads::Fields(fields), Some(field)) if !fields.iter().any(|other| other == field) => {
                fields.push(field.into());
            }
            _ => {}
        }
    }
}

fn values<'e, 'a>(arguments: &'e [CallArg<'a>]) -> impl Iterator<Item = &'e Expr<'a>> {
    arguments.iter().map(|argument| match argument {
        CallArg::Pos(value)
        | CallArg::Kwarg(_, value)
        | CallArg::PosSplat(value)
        | CallArg::KwargSplat(value) => value,
    })
}

/// Also checks the filter, test or path that some filters take as text.
fn check_filter(filter: &Filter<'_>) -> Checked {
    known("filter", filter.name, FILTERS)?;
    let literal = |index| match filter.args.get(index) {
        Some(CallArg::Pos(Expr::Const(constant))) => constant.value.as_str(),
        _ => None,
    };
    match (filter.name, literal(0), literal(1)) {
        ("map", Some(name), _) => known("filter", name, FILTERS),
        ("select" | "reject", Some(name), _) | ("selectattr" | "rejectattr", _, Some(name)) => {
            known("test", name, TESTS)
        }
        ("jsonpath", Some(path), _) => json::parse_path(path)
            .map(drop)
            .map_err(|cause| Problem::new(cause).fix("write it like `$.items[*].name`")),
        _ => Ok(()),
    }
}

fn known(kind: &str, name: &str, names: &str) -> Checked {
    match names.split_whitespace().any(|other| other == name) {
        true => Ok(()),
        false => Err(Problem::unknown(kind, name, names.split_whitespace())),
    }
}
