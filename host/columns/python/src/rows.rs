//! Rows on their way to Python.

use arrow_array::{RecordBatch, RecordBatchOptions};
use arrow_ipc::writer::StreamWriter;
use arrow_schema::{ArrowError, Schema};
use serde_json::{Value, json};
use warpline_core::{Batch, Cell, DataType, ValueRef};

/// The rows of some tasks of one column: JSON that describes them, and then an Arrow stream. Gives the
/// length of the JSON, and both.
pub(crate) fn encode(tasks: &[(u64, Batch)]) -> Result<(usize, Vec<u8>), ArrowError> {
    let first = &tasks[0].1;
    let cells = Vec::from_iter(tasks.iter().flat_map(|(_, batch)| batch.cells()));
    let (mut fields, mut columns) = (Vec::new(), Vec::new());
    let (mut as_json, mut forms) = (Vec::new(), Vec::new());
    for (name, input) in first.inputs() {
        let sent_as = sent_as(&input.data_type);
        let values =
            (cells.iter()).map(|cell| cell.read(input).unwrap_or(ValueRef::Null).to_json());
        let values = Vec::from_iter(values);
        let column = warpline_core::encode(sent_as, &Vec::from_iter(values.iter().map(|it| &**it)));
        columns.push(column.map_err(|_| ArrowError::CastError(format!("`{name}` mixes types")))?);
        fields.push(sent_as.arrow_field(name));
        as_json.extend((*sent_as == DataType::Json).then_some(name));
        let formed = (cells.iter().enumerate())
            .filter_map(|(row, cell)| Some((row, name, cell.form(input)?)));
        forms.extend(formed);
    }
    let head = json!({
        "column": first.column(),
        "tasks": Value::from_iter(tasks.iter().map(|(number, batch)| json!([number, batch.cells().len()]))),
        "rows": Value::from_iter(cells.iter().map(|cell| cell.row().to_string())),
        "as_json": as_json,
        "forms": forms,
    });
    let head = head.to_string().into_bytes();
    let options = RecordBatchOptions::new().with_row_count(Some(cells.len()));
    let rows = RecordBatch::try_new_with_options(Schema::new(fields).into(), columns, &options)?;
    let length = head.len();
    let mut stream = StreamWriter::try_new(head, rows.schema_ref())?;
    stream.write(&rows)?;
    Ok((length, stream.into_inner()?))
}

/// All that a cell reads, as JSON.
pub(crate) fn inputs_of(cell: Cell<'_>) -> Vec<u8> {
    let inputs = cell.batch().inputs().into_iter();
    let values = Vec::from_iter(inputs.map(|(name, input)| (name, cell.read(input))));
    serde_json::to_vec(&values).unwrap_or_default()
}

/// Objects go as JSON text, since an Arrow struct would give them the keys that they lack. Only Arrow
/// can tell a time from a text, though.
fn sent_as(data_type: &DataType) -> &DataType {
    let has = |wanted: fn(&DataType) -> bool| holds(data_type, wanted);
    let has_times = has(|part| matches!(part, DataType::Date | DataType::Timestamp));
    match data_type {
        _ if has(|part| *part == DataType::Json) => &DataType::Json,
        _ if has(|part| matches!(part, DataType::Object(_))) && !has_times => &DataType::Json,
        _ => data_type,
    }
}

fn holds(data_type: &DataType, wanted: fn(&DataType) -> bool) -> bool {
    wanted(data_type)
        || match data_type {
            DataType::List(item) => holds(item, wanted),
            DataType::Object(fields) => fields.iter().any(|field| holds(&field.data_type, wanted)),
            _ => false,
        }
}
