//! The filters that minijinja lacks, or that differ there from Jinja2's.

use std::iter;

use minijinja::value::{Kwargs, Rest, ValueKind, ValueOrKwargs};
use minijinja::{Environment, Error, ErrorKind, State, Value, filters as builtin};
use minijinja_contrib::filters as contrib;
use rand::RngExt;
use smallvec::SmallVec;
use warpline_core::Random;

use crate::environment::invalid;
use crate::row::{Keyword, SEED};
use crate::{json, limits, methods, print};

pub(crate) fn register(environment: &mut Environment<'_>) {
    environment.add_filter("filesizeformat", contrib::filesizeformat);
    environment.add_filter("striptags", contrib::striptags);
    environment.add_filter("jsonpath", json::jsonpath);
    environment.add_filter("random", random);
    environment.add_filter("string", |state: &State, value: &Value| {
        print::to_text(state, value).map(Value::from)
    });
    environment.add_filter("wordcount", |state: &State, value: &Value| {
        let text = print::to_text(state, value)?;
        let words = text.split(|c: char| !c.is_alphanumeric() && c != '_');
        Ok::<_, Error>(words.filter(|word| !word.is_empty()).count())
    });
    for name in ["e", "escape"] {
        environment.add_filter(name, |state: &State, value: &Value| match value.is_safe() {
            true => Ok(value.clone()),
            false => escape(state, value),
        });
    }
    environment.add_filter("forceescape", escape);

    environment.add_filter("format", format);
    for name in ["count", "length"] {
        environment.add_filter(name, |state: &State, value: &Value| {
            match value.is_undefined() {
                true => print::to_text(state, value).map(|nothing| nothing.len()),
                false => builtin::length(&Keyword::as_text(value)),
            }
        });
    }
    environment.add_filter("urlencode", urlencode);
    for (name, filter) in [
        ("capitalize", Value::from_function(builtin::capitalize)),
        ("lower", Value::from_function(builtin::lower)),
        ("title", Value::from_function(builtin::title)),
        ("upper", Value::from_function(builtin::upper)),
        ("trim", Value::from_function(builtin::trim)),
        ("replace", Value::from_function(replace)),
    ] {
        environment.add_filter(name, on_text(filter));
    }

    macro_rules! with_parameters {
        ($($name:literal => $filter:path [$($parameter:ident),*];)*) => {$(
            let filter = Value::from_function($filter);
            environment.add_filter($name, by_keyword(filter, &[$(stringify!($parameter)),*]));
        )*};
    }
    with_parameters! {
        "center" => center [width];
        "d" => default [default_value, boolean];
        "default" => default [default_value, boolean];
        "dictsort" => builtin::dictsort [case_sensitive, by, reverse];
        "float" => float [default];
        "int" => int [default, base];
        "join" => join [d, attribute];
        "max" => builtin::max [case_sensitive, attribute];
        "min" => builtin::min [case_sensitive, attribute];
        "sort" => builtin::sort [reverse, case_sensitive, attribute];
        "tojson" => json::tojson [indent];
        "truncate" => truncate [length, killwords, end, leeway];
        "unique" => builtin::unique [case_sensitive, attribute];
        "wordwrap" => wordwrap [width, break_long_words, wrapstring, break_on_hyphens];
    }
}

/// Has one of minijinja's text filters work on a value as Python prints it.
fn on_text(
    filter: Value,
) -> impl Fn(&mut State, &Value, Rest<ValueOrKwargs>) -> Result<Value, Error> + Send + Sync {
    move |state, value, arguments| {
        let text = match value.kind() {
            ValueKind::String => value.clone(),
            _ => print::to_text(state, value)?.into(),
        };
        let all: SmallVec<[Value; 4]> = iter::once(text).chain(arguments.into_values()).collect();
        filter.call(state, &all)
    }
}

/// Lets a filter that takes only keywords take them by position too, as Python does.
fn by_keyword(
    filter: Value,
    parameters: &'static [&'static str],
) -> impl Fn(&mut State, Value, Rest<ValueOrKwargs>) -> Result<Value, Error> + Send + Sync {
    move |state, value, arguments| {
        let keywords = keywords(&arguments.into_values(), parameters)?;
        filter.call(state, &[value, keywords.into()])
    }
}

pub(crate) fn keywords(arguments: &[Value], parameters: &[&str]) -> Result<Kwargs, Error> {
    let mut named = Vec::new();
    for (index, argument) in arguments.iter().enumerate() {
        if argument.is_kwargs() {
            for key in argument.try_iter()? {
                named.push((key.to_string(), argument.get_item(&key)?));
            }
        } else {
            let name = parameters.get(index).ok_or(ErrorKind::TooManyArguments)?;
            named.push(((*name).to_owned(), argument.clone()));
        }
    }
    Ok(named.into_iter().collect())
}

/// Unlike `Kwargs::get`, it tells `none` from an argument that was left out.
fn given_or(options: &Kwargs, name: &str, otherwise: Value) -> Result<Value, Error> {
    match options.has(name) {
        true => options.get(name),
        false => Ok(otherwise),
    }
}

fn random(state: &mut State, value: &Value) -> Result<Value, Error> {
    let seed = state.lookup(SEED).unwrap_or_default().try_into()?;
    let stream = state.get_or_insert_extension_with(|| Random::new(seed));
    match builtin::length(value)? {
        0 => Ok(Value::UNDEFINED),
        count => value.get_item_by_index(stream.random_range(0..count as u64) as usize),
    }
}

fn escape(state: &State, value: &Value) -> Result<Value, Error> {
    let mut escaped = String::new();
    for c in print::to_text(state, value)?.chars() {
        match c {
            '&' => escaped.push_str("&amp;"),
            '<' => escaped.push_str("&lt;"),
            '>' => escaped.push_str("&gt;"),
            '"' => escaped.push_str("&#34;"),
            '\'' => escaped.push_str("&#39;"),
            _ => escaped.push(c),
        }
    }
    Ok(Value::from_safe_string(escaped))
}

fn format(state: &mut State, pattern: &Value, values: Rest<ValueOrKwargs>) -> Result<Value, Error> {
    let plain: Vec<Value> = values.iter().map(|value| Value::clone(value)).collect();
    limits::reserve_format(state, pattern.as_str().unwrap_or_default(), '%', &plain)?;
    let printed = plain.into_iter().map(|value| match value.kind() {
        ValueKind::Seq => Ok(Value::from(print::to_text(state, &value)?).into()),
        _ => Ok(value.into()),
    });
    let printed = printed.collect::<Result<_, Error>>()?;
    builtin::format(state, pattern, Rest(printed))
}

fn urlencode(state: &State, value: &Value) -> Result<String, Error> {
    let encoded = builtin::urlencode(&limits::storable(state, value.clone())?)?;
    Ok(match value.as_object() {
        Some(_) => encoded.replace("%20", "+"),
        None => encoded,
    })
}

fn replace(state: &mut State, text: &Value, rest: Rest<ValueOrKwargs>) -> Result<Value, Error> {
    let options = keywords(&rest.into_values(), &["old", "new", "count"])?;
    let old = print::to_text(state, options.get("old")?)?.into();
    let new = print::to_text(state, options.get("new")?)?.into();
    let count = given_or(&options, "count", ().into())?;
    options.assert_all_used()?;
    methods::call(state, text, "replace", &[old, new, count])
}

fn center(state: &mut State, value: &Value, options: Kwargs) -> Result<Value, Error> {
    let width = given_or(&options, "width", 80.into())?;
    options.assert_all_used()?;
    let text = print::to_text(state, value)?.into();
    methods::call(state, &text, "center", &[width])
}

fn default(value: Value, options: Kwargs) -> Result<Value, Error> {
    let fallback = given_or(&options, "default_value", "".into())?;
    let when_falsy = given_or(&options, "boolean", false.into())?.is_true();
    options.assert_all_used()?;
    let missing = value.is_undefined() || when_falsy && !value.is_true();
    Ok(if missing { fallback } else { value })
}

fn float(state: &State, value: &Value, options: Kwargs) -> Result<Value, Error> {
    let fallback = given_or(&options, "default", 0.0.into())?;
    options.assert_all_used()?;
    let value = numeric(value)?;
    builtin::float(state, &value, Some(fallback), keywords(&[], &[])?)
}

fn int(state: &State, value: &Value, options: Kwargs) -> Result<Value, Error> {
    let fallback = given_or(&options, "default", 0.into())?;
    let base = options.get("base")?;
    options.assert_all_used()?;
    let value = numeric(value)?;
    builtin::int(state, &value, Some(fallback), base, keywords(&[], &[])?)
}

/// What Python's `int` and `float` would read. An undefined value fails with its name.
fn numeric(value: &Value) -> Result<Value, Error> {
    match (value.as_str(), Keyword::of(value)) {
        (Some(text), _) => Ok(text.trim().replace('_', "").into()),
        (_, Some(keyword)) => Ok(keyword.meaning()),
        _ if value.is_undefined() => value.get_attr(""),
        _ => Ok(value.clone()),
    }
}

fn join(state: &State, items: &Value, options: Kwargs) -> Result<String, Error> {
    let separator = given_or(&options, "d", "".into())?;
    let attribute = options.get::<Option<Value>>("attribute")?;
    options.assert_all_used()?;
    join_with(state, items, &print::to_text(state, &separator)?, attribute)
}

pub(crate) fn join_with(
    state: &State,
    items: &Value,
    separator: &str,
    attribute: Option<Value>,
) -> Result<String, Error> {
    if items.kind() == ValueKind::None {
        return Err(invalid("cannot join none"));
    }
    let path = attribute.map(|attribute| attribute.to_string());
    let mut joined = String::new();
    for (index, item) in items.try_iter()?.checked().enumerate() {
        let mut item = item?;
        for step in path.iter().flat_map(|path| path.split('.')) {
            item = item.get_item(&step.parse::<i64>().map_or(step.into(), Value::from))?;
        }
        let text = print::to_text(state, &item)?;
        limits::reserve(state, limits::BYTES_PER_STEP + separator.len() + text.len())?;
        joined.extend([if index > 0 { separator } else { "" }, &text]);
    }
    Ok(joined)
}

fn truncate(state: &State, value: &Value, options: Kwargs) -> Result<String, Error> {
    let length = options.get::<Option<usize>>("length")?.unwrap_or(255);
    let cuts_words = given_or(&options, "killwords", false.into())?.is_true();
    let end = options.get::<Option<&str>>("end")?.unwrap_or("...");
    let leeway = options.get::<Option<usize>>("leeway")?.unwrap_or(5);
    options.assert_all_used()?;
    let room = (length.checked_sub(end.chars().count()))
        .ok_or_else(|| invalid("`truncate` needs a length no shorter than its ending"))?;
    let text = print::to_text(state, value)?;
    if text.chars().nth(length.saturating_add(leeway)).is_none() {
        return Ok(text.into_owned());
    }
    let kept: String = text.chars().take(room).collect();
    let whole_words = kept.rsplit_once(' ').filter(|_| !cuts_words);
    Ok([whole_words.map_or(&*kept, |(words, _)| words), end].concat())
}

fn wordwrap(state: &State, value: &Value, options: Kwargs) -> Result<Value, Error> {
    let text = print::to_text(state, value)?;
    let line_break = options.get::<Option<&str>>("wrapstring")?;
    limits::reserve(
        state,
        text.len().saturating_mul(line_break.map_or(1, str::len)),
    )?;
    contrib::wordwrap(&text.into(), options)
}
