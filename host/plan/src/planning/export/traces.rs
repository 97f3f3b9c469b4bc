//! Whose traces a value may hold, where its type does not say.

use std::collections::HashSet;

use warpline_core::{DataType, Description, FieldPath, Output};

use crate::planning::Origin;
use crate::planning::draft::Draft;

/// The chat columns whose traces `reader` names, as a column or as a field. If it names none, they are
/// those that its inputs hold, or else those behind the columns that made its inputs.
pub(super) fn behind<'a>(reader: &Description, drafts: &'a [Draft]) -> Vec<&'a Draft> {
    let traces = Vec::from_iter(drafts.iter().filter_map(|draft| {
        let outputs = draft.generator.description().outputs.iter();
        let mut names = outputs.map(|output| &output.field().name);
        let trace = names.find(|name| name.strip_suffix("__trace") == Some(&draft.name))?;
        Some((trace, draft))
    }));
    let among = |names: &HashSet<&str>| {
        let named = traces.iter().filter(|(name, _)| names.contains(&***name));
        Vec::from_iter(named.map(|(_, draft)| *draft))
    };
    let mut unvisited = Vec::from_iter(
        (drafts.iter()).filter(|draft| !matches!(draft.origin, Origin::Processor(_))),
    );
    let mut readers = vec![reader];
    while !traces.is_empty() && !readers.is_empty() {
        let inputs = readers.iter().flat_map(|reader| &reader.inputs);
        let inputs: HashSet<&str> = inputs.map(|input| input.column.as_str()).collect();
        let mut names = inputs.clone();
        let paths = readers.iter().flat_map(|reader| &reader.fields);
        names.extend(paths.flat_map(FieldPath::field_names));
        let is_named = !among(&names).is_empty();
        readers.clear();
        unvisited.retain(|draft| {
            let maker = draft.generator.description();
            let outputs = maker.outputs.iter().map(Output::field);
            let read = Vec::from_iter(outputs.filter(|field| inputs.contains(&*field.name)));
            for field in read.iter().filter(|_| !is_named) {
                add_field_names(&field.data_type, &mut names);
            }
            readers.extend((!read.is_empty()).then_some(maker));
            read.is_empty()
        });
        let found = among(&names);
        if !found.is_empty() {
            return found;
        }
    }
    Vec::new()
}

fn add_field_names<'a>(data_type: &'a DataType, names: &mut HashSet<&'a str>) {
    match data_type {
        DataType::List(item) => add_field_names(item, names),
        DataType::Object(fields) => fields.iter().for_each(|field| {
            names.insert(&field.name);
            add_field_names(&field.data_type, names);
        }),
        _ => {}
    }
}
