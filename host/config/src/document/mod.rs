//! A user's YAML or JSON file, which can say where in it a problem lies.

mod scalar;
mod yaml;

use std::collections::HashSet;
use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use crate::{PathStep, Problem};
use serde_json::Value;
use warpline_text::{excerpt, one_line};

use crate::{Faults, JobError};
pub use yaml::Place;
use yaml::Position;

const LARGEST_MB: u64 = 16;

/// Lists whose items have names: the list's key, what an item is called, and the key of its name.
const NAMED_LISTS: [(&str, &str, &str); 6] = [
    ("columns", "column", "name"),
    ("model_configs", "model", "alias"),
    ("plugins", "plugin", "path"),
    ("processors", "processor", "name"),
    ("providers", "provider", "name"),
    ("tool_configs", "tool", "tool_alias"),
];

/// It has no `Debug`, since it may hold API keys.
pub struct Document {
    name: String,
    value: Value,
    /// `None` for a value that no text gave.
    place: Option<Place>,
}

impl Document {
    pub fn of_value(name: &str, value: Value) -> Self {
        Self {
            name: name.into(),
            value,
            place: None,
        }
    }

    pub fn read(path: &Path) -> Result<Self, JobError> {
        let name = path.display().to_string();
        let file = File::open(path).map_err(|error| JobError::new(&name, unreadable(error)))?;
        Self::read_from(name, file)
    }

    pub fn read_from(name: String, source: impl Read) -> Result<Self, JobError> {
        let text = read_text(source).map_err(|problem| JobError::new(&name, problem))?;
        Self::parse(name, &text)
    }

    pub fn parse(name: String, text: &str) -> Result<Self, JobError> {
        match yaml::parse(text) {
            Ok(Some(root)) => Ok(Self {
                name,
                value: root.value,
                place: Some(root.place),
            }),
            Ok(None) => Ok(Self {
                name,
                value: Value::Null,
                place: None,
            }),
            Err((position, problem)) => {
                Err(JobError::new(place_text(&name, Some(position)), problem))
            }
        }
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn value(&self) -> &Value {
        &self.value
    }

    /// The part under `key`, as a document of its own.
    pub fn into_part(mut self, key: &str) -> Self {
        let index = part(&self.value, &key.into()).map(|(index, _)| index);
        Self {
            value: self.value.get_mut(key).map(Value::take).unwrap_or_default(),
            place: self
                .place
                .zip(index)
                .map(|(mut place, index)| place.parts.swap_remove(index)),
            name: self.name,
        }
    }

    /// The value, to change its scalars, and how each of them was written.
    pub fn value_and_place(&mut self) -> (&mut Value, Option<&Place>) {
        (&mut self.value, self.place.as_ref())
    }

    /// Reads each item of the list under `key`. Faulty items go to `faults`, as do those whose name
    /// is repeated or could forge a line of output.
    pub fn items<T>(
        &self,
        key: &str,
        faults: &mut Faults,
        read: impl FnMut(&Value) -> Result<T, Problem>,
    ) -> Vec<T> {
        self.items_under(&[], key, faults, read)
    }

    /// As [`items`](Self::items), for a list inside the part at `path`.
    pub fn items_under<T>(
        &self,
        path: &[PathStep],
        key: &str,
        faults: &mut Faults,
        mut read: impl FnMut(&Value) -> Result<T, Problem>,
    ) -> Vec<T> {
        let mut names = HashSet::new();
        let mut items = Vec::new();
        let place = |problem: Problem| path.iter().cloned().rfold(problem, Problem::at);
        for (index, item) in self.value_at(path)[key]
            .as_array()
            .into_iter()
            .flatten()
            .enumerate()
        {
            let result = match name_of(key, item) {
                Some((kind, name_key, name)) if !names.insert(name) => {
                    let problem =
                        Problem::new(format!("an earlier {kind} has the same `{name_key}`"));
                    Err(problem.fix("change or remove one of them").at(name_key))
                }
                Some((_, name_key, name)) => check_printable(name)
                    .map_err(|problem| problem.at(name_key))
                    .and_then(|()| read(item)),
                None => read(item),
            };
            items.extend(
                faults
                    .keep(result.map_err(|problem| self.locate(place(problem.at(index).at(key))))),
            );
            if faults.is_full() {
                break;
            }
        }
        items
    }

    /// Places a problem at the deepest part of its path that the document has.
    pub fn locate(&self, mut problem: Problem) -> JobError {
        let position = self.position(&problem.path);
        let mut subject = Vec::new();
        if let [PathStep::Key(list), PathStep::Index(index), ..] = problem.path.as_slice()
            && list == "steps"
        {
            subject.push(format!("step {}", index + 1));
        }
        let depth = 2 * subject.len();
        let holder = self.value_at(&problem.path[..depth]);
        problem.path.drain(..depth);
        if let [PathStep::Key(list), PathStep::Index(index), ..] = problem.path.as_slice()
            && let Some((kind, _, name)) = name_of(list, &holder[list][index])
        {
            subject.push(format!("{kind} `{}`", excerpt(name, 80)));
            problem.path.drain(..2);
        }
        if !problem.path.is_empty() {
            subject.push(excerpt(&problem.path_text(), 120));
        }
        if !subject.is_empty() {
            problem.cause = format!("{}: {}", subject.join(", "), problem.cause);
        }
        JobError::new(place_text(&self.name, position), problem)
    }

    fn value_at(&self, path: &[PathStep]) -> &Value {
        let found = (path.iter()).try_fold(&self.value, |value, step| Some(part(value, step)?.1));
        found.unwrap_or(&Value::Null)
    }

    fn position(&self, path: &[PathStep]) -> Option<Position> {
        let (mut value, mut place) = (&self.value, self.place.as_ref()?);
        for step in path {
            let Some((index, inner)) = part(value, step) else {
                break;
            };
            (value, place) = (inner, &place.parts[index]);
        }
        Some(place.position)
    }
}

/// Refuses a name that could forge a line of output, since names are printed in many places.
pub fn check_printable(name: &str) -> Result<(), Problem> {
    if one_line(name) == name {
        return Ok(());
    }
    Err(Problem::new("it holds a line break or a control character").fix("remove that character"))
}

fn part<'a>(value: &'a Value, step: &PathStep) -> Option<(usize, &'a Value)> {
    match step {
        PathStep::Index(index) => Some((*index, value.get(index)?)),
        PathStep::Key(key) => Some((
            value.as_object()?.keys().position(|other| other == key)?,
            &value[key],
        )),
    }
}

fn name_of<'a>(list: &str, item: &'a Value) -> Option<(&'static str, &'static str, &'a str)> {
    let (_, kind, name_key) = NAMED_LISTS.into_iter().find(|(key, ..)| *key == list)?;
    // An address, given by mistake as a plugin's path, may hold a secret.
    let name = item[name_key]
        .as_str()
        .filter(|name| !name.contains("://"))?;
    Some((kind, name_key, name))
}

fn place_text(name: &str, position: Option<Position>) -> String {
    match position {
        Some(Position { line, column }) => format!("{name}:{line}:{column}"),
        None => name.to_owned(),
    }
}

/// The text of a user's file, which is UTF-8 unless a byte order mark says otherwise.
pub fn read_text(source: impl Read) -> Result<String, Problem> {
    let mut bytes = Vec::new();
    source
        .take((LARGEST_MB << 20) + 1)
        .read_to_end(&mut bytes)
        .map_err(unreadable)?;
    if bytes.len() as u64 > LARGEST_MB << 20 {
        return Err(
            Problem::new(format!("the file is larger than {LARGEST_MB} MB"))
                .fix("move long lists of values to a seed file"),
        );
    }
    let (text, _, malformed) = encoding_rs::UTF_8.decode(&bytes);
    if malformed || text.contains('\0') {
        let line = text
            .lines()
            .take_while(|line| !line.contains([char::REPLACEMENT_CHARACTER, '\0']))
            .count()
            + 1;
        return Err(
            Problem::new(format!("line {line} is not UTF-8 text")).fix("save the file as UTF-8")
        );
    }
    Ok(text.into_owned())
}

fn unreadable(error: io::Error) -> Problem {
    Problem::new(format!("cannot read it: {error}")).fix("give the path of a YAML or JSON file")
}
