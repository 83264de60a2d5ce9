//! Values on their way into a statement's parameters, and out of its rows.

use std::error::Error;

use bytes::BytesMut;
use refute_history::{Float, Value};
use tokio_postgres::types::{Format, FromSql, IsNull, Kind, ToSql, Type, to_sql_checked};
use tokio_postgres::{Client, Row};

type Converted<T> = Result<T, Box<dyn Error + Sync + Send>>;

/// In one question to the server, whose rows have at most 1,664 columns.
const MAX_CELLS: usize = 1000;

/// It travels as text, which the server converts to whatever type the statement needs there.
#[derive(Debug)]
pub struct Parameter(pub Value);

impl ToSql for Parameter {
    fn to_sql(&self, wanted: &Type, out: &mut BytesMut) -> Converted<IsNull> {
        if self.0.is_null() {
            return Ok(IsNull::Yes);
        }
        out.extend_from_slice(text_for(&self.0, wanted).as_bytes());
        Ok(IsNull::No)
    }

    fn accepts(_: &Type) -> bool {
        true
    }

    fn encode_format(&self, _: &Type) -> Format {
        Format::Text
    }

    to_sql_checked!();
}

fn text_for(value: &Value, wanted: &Type) -> String {
    match (wanted.kind(), value) {
        (Kind::Domain(base), _) => text_for(value, base),
        (Kind::Array(member), Value::List(items)) => {
            let element = |item: &Value| match item {
                Value::Null => "NULL".to_owned(),
                Value::List(_) if !is_json(member) => text_for(item, wanted),
                _ => {
                    let text = text_for(item, member);
                    format!("\"{}\"", text.replace('\\', "\\\\").replace('"', "\\\""))
                }
            };
            format!(
                "{{{}}}",
                Vec::from_iter(items.iter().map(element)).join(",")
            )
        }
        _ if is_json(wanted) => value.to_string(),
        _ => value.to_plain(),
    }
}

fn is_json(of: &Type) -> bool {
    [Type::JSON, Type::JSONB].contains(of)
}

/// One column of one row, in the server's binary format.
#[derive(Debug)]
struct Cell<'a>(&'a [u8]);

impl<'a> FromSql<'a> for Cell<'a> {
    fn from_sql(_: &Type, raw: &'a [u8]) -> Converted<Cell<'a>> {
        Ok(Cell(raw))
    }

    fn accepts(_: &Type) -> bool {
        true
    }
}

impl ToSql for Cell<'_> {
    fn to_sql(&self, _: &Type, out: &mut BytesMut) -> Converted<IsNull> {
        out.extend_from_slice(self.0);
        Ok(IsNull::No)
    }

    fn accepts(_: &Type) -> bool {
        true
    }

    to_sql_checked!();
}

impl Cell<'_> {
    /// None for a type that only the server can turn into JSON.
    fn decode(&self, of: &Type) -> Option<Value> {
        let raw = self.0;
        Some(match *of {
            Type::VOID => Value::Null,
            Type::BOOL => Value::Bool(bool::from_sql(of, raw).ok()?),
            Type::INT2 => Value::Int(i16::from_sql(of, raw).ok()?.into()),
            Type::INT4 => Value::Int(i32::from_sql(of, raw).ok()?.into()),
            Type::INT8 => Value::Int(i64::from_sql(of, raw).ok()?),
            Type::FLOAT8 => Value::Float(Float(
                f64::from_sql(of, raw).ok().filter(|it| it.is_finite())?,
            )),
            _ if <&str as FromSql>::accepts(of) => <&str>::from_sql(of, raw).ok()?.into(),
            _ => return None,
        })
    }
}

/// The rows as a list of maps. The server is asked for the JSON of numerics, times, arrays and the like.
pub async fn rows_as_value(client: &Client, rows: &[Row]) -> Result<Value, tokio_postgres::Error> {
    let (mut values, mut undecoded) = (Vec::new(), Vec::new());
    for row in rows {
        for (place, column) in row.columns().iter().enumerate() {
            let cell: Option<Cell> = row.try_get(place)?;
            let value = cell
                .as_ref()
                .map_or(Some(Value::Null), |it| it.decode(column.type_()));
            if let (Some(cell), None) = (cell, &value) {
                undecoded.push((values.len(), cell, column.type_()));
            }
            values.push(value.unwrap_or_default());
        }
    }
    for batch in undecoded.chunks(MAX_CELLS) {
        let columns = Vec::from_iter((1..=batch.len()).map(|it| format!("to_json(${it})::text")));
        let question = format!("SELECT {}", columns.join(","));
        let typed = batch
            .iter()
            .map(|(_, cell, of)| (cell as &(dyn ToSql + Sync), (*of).clone()));
        let typed: Vec<_> = typed.collect();
        for answer in client.query_typed(&question, &typed).await? {
            for (column, (place, ..)) in batch.iter().enumerate() {
                let json: &str = answer.try_get(column)?;
                // JSON that nests too deep, or a number past a float's range, stays text.
                values[*place] = serde_json::from_str(json).unwrap_or_else(|_| json.into());
            }
        }
    }
    let mut values = values.into_iter();
    Ok(Value::list(rows.iter().map(|row| {
        // Of two columns with one name the last counts, as in the server's own JSON.
        let named = row
            .columns()
            .iter()
            .map(|column| column.name())
            .zip(&mut values);
        Value::map(std::collections::BTreeMap::from_iter(named))
    })))
}
