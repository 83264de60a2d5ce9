//! Turns the JSON or CSV of a snapshot into rows and columns.

use serde::{Deserialize, Serialize};
use serde_json::Value as Json;

use self::SnapshotError::{Malformed, TooLarge};
use crate::{Value, named_enum};

/// Well within SQLite's own limit.
const MAX_COLUMNS: usize = 500;

/// Objects with unlike keys make far more cells than their text has bytes.
const MAX_CELLS: usize = 10_000_000;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Table {
    /// Empty where there was no row to tell them.
    pub columns: Vec<String>,
    /// A row may be shorter than `columns`. What it lacks is null.
    pub rows: Vec<Vec<Value>>,
}

/// Why there is no table.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum SnapshotError {
    /// The system gave no answer, or an error. Asking again may help.
    #[error("failed: {0}")]
    Failed(String),
    #[error("is malformed: {0}")]
    Malformed(String),
    #[error("is over the limit of {0}")]
    TooLarge(String),
}

named_enum! {
    TableFormat {
        /// One document: a list of rows, or a single row.
        Json = "json",
        /// One row on each line.
        JsonLines = "jsonl",
        /// With a header.
        Csv = "csv",
        /// One plain value on each line.
        Lines = "lines",
    }
}

impl Table {
    /// The column of a list of plain values.
    pub const VALUE: &'static str = "value";

    /// `pointer` picks the rows out of a JSON document.
    pub fn read(
        bytes: &[u8],
        format: Option<TableFormat>,
        pointer: Option<&str>,
    ) -> Result<Table, SnapshotError> {
        let (text, _, is_damaged) = encoding_rs::UTF_8.decode(bytes);
        if is_damaged || text.contains('\0') {
            return Err(Malformed("it is not text in UTF-8".to_owned()));
        }
        let documents = || {
            let all = serde_json::Deserializer::from_str(&text).into_iter::<Json>();
            all.collect::<Result<Vec<_>, _>>()
                .map_err(|error| Malformed(format!("it is not JSON: {error}")))
        };
        let is_json = pointer.is_some() || text.trim_start().starts_with(['[', '{']);
        match format {
            Some(TableFormat::JsonLines) => Table::of_rows(documents()?),
            Some(TableFormat::Lines) => {
                let lines = text.lines().filter(|line| !line.trim().is_empty());
                Table::of_rows(lines.map(Json::from).collect())
            }
            _ if text.trim().is_empty() => Err(Malformed(
                "it is empty; a table with no rows is `[]` or a CSV header, unless `format` is \
                 `jsonl` or `lines`"
                    .to_owned(),
            )),
            Some(TableFormat::Csv) => Table::of_csv(&text),
            Some(TableFormat::Json) => Table::of_documents(documents()?, pointer),
            None => match documents() {
                // CSV that quotes every field of its one column is valid JSON too.
                Ok(all) if is_json || !all.iter().all(Json::is_string) => {
                    Table::of_documents(all, pointer)
                }
                Err(error) if is_json => Err(error),
                _ => Table::of_csv(&text)?.unless_prose(),
            },
        }
    }

    fn of_documents(mut all: Vec<Json>, pointer: Option<&str>) -> Result<Table, SnapshotError> {
        let (only, pointer) = match (all.as_mut_slice(), pointer) {
            ([only], _) => (only, pointer.unwrap_or_default()),
            (_, None) => return Table::of_rows(all),
            (_, Some(_)) => return Err(Malformed("`select` needs one document".to_owned())),
        };
        match only.pointer_mut(pointer).map(Json::take) {
            None => Err(Malformed(format!("it has nothing at `{pointer}`"))),
            Some(Json::Null) => Err(Malformed(
                "it is `null`; a table with no rows is `[]`".to_owned(),
            )),
            Some(Json::Array(rows)) => Table::of_rows(rows),
            Some(Json::Object(fields))
                if fields.len() == 1 && fields.values().all(Json::is_array) =>
            {
                Table::of_documents(fields.into_iter().map(|it| it.1).collect(), None)
            }
            // A query of `value` would see the whole list as one cell.
            Some(row) if row[Table::VALUE].is_array() => Err(Malformed(format!(
                "its rows are inside an object; add `select: {pointer}/value`"
            ))),
            Some(row) => Table::of_rows(vec![row]),
        }
    }

    fn of_rows(rows: Vec<Json>) -> Result<Table, SnapshotError> {
        let (mut table, count) = (Table::default(), rows.len());
        for row in rows {
            let fields = match row {
                Json::Object(fields) => fields.into_iter().collect(),
                plain => vec![(Table::VALUE.to_owned(), plain)],
            };
            let mut cells = Vec::with_capacity(table.columns.len());
            for (name, value) in fields {
                let place = match table.columns.iter().position(|known| *known == name) {
                    Some(place) => place,
                    None => table.add_column(name)?,
                };
                if value
                    .as_f64()
                    .is_some_and(|it| !value.is_i64() && it.abs() >= i64::MAX as f64)
                {
                    let told = format!(
                        "{value} has too many digits to tell from its neighbours; send it as text"
                    );
                    return Err(Malformed(told));
                }
                cells.resize(cells.len().max(place + 1), Value::Null);
                cells[place] = Value::deserialize(value).map_err(malformed)?;
            }
            if count * table.columns.len() > MAX_CELLS {
                return Err(TooLarge(format!("{MAX_CELLS} cells")));
            }
            table.rows.push(cells);
        }
        Ok(table)
    }

    fn of_csv(text: &str) -> Result<Table, SnapshotError> {
        let neither = |error| Malformed(format!("it is neither JSON nor CSV: {error}"));
        let text = text.trim_end_matches([' ', '\r', '\n']);
        let header = text.lines().next().unwrap_or_default();
        let delimiter = b",\t;".iter().find(|it| header.as_bytes().contains(it));
        let mut reader = csv::ReaderBuilder::new()
            .delimiter(*delimiter.unwrap_or(&b','))
            .trim(csv::Trim::All)
            .from_reader(text.as_bytes());
        let mut table = Table::default();
        for name in reader.headers().map_err(neither)? {
            table.add_column(name.to_owned())?;
        }
        let cell = |field: &str| match field {
            "" => Value::Null,
            text => Value::from(text),
        };
        // In a table of one column an empty line is a null, which the reader would skip.
        if table.columns.len() == 1
            && !header.is_empty()
            && !text.contains(['"', ','])
            && text.contains('\n')
        {
            table.rows = text
                .lines()
                .skip(1)
                .map(|line| vec![cell(line.trim())])
                .collect();
            return Ok(table);
        }
        for record in reader.records() {
            let row = record.map_err(neither)?.iter().map(cell).collect();
            table.rows.push(row);
        }
        Ok(table)
    }

    /// Any error message or web page reads as CSV of one column, or as a header with no rows.
    fn unless_prose(self) -> Result<Table, SnapshotError> {
        let is_name = |name: &String| name.chars().all(|c| c.is_alphanumeric() || c == '_');
        let is_a_grid = self.columns.len() > 1 && !self.rows.is_empty();
        let is_a_word = matches!(&self.columns[..], [only] if self.rows.is_empty()
            && (only.contains(char::is_uppercase) || only == "error"));
        if is_a_grid || self.columns.iter().all(is_name) && !is_a_word {
            return Ok(self);
        }
        let start: String = self.columns.join(",").chars().take(80).collect();
        Err(Malformed(format!(
            "it starts with `{start}`, which is neither JSON nor a CSV header; if it is meant so, \
             set `format`"
        )))
    }

    /// Gives its place.
    pub fn add_column(&mut self, name: String) -> Result<usize, SnapshotError> {
        if self.columns.iter().any(|it| it.eq_ignore_ascii_case(&name)) {
            return Err(Malformed(format!("it has the column `{name}` twice")));
        } else if self.columns.len() == MAX_COLUMNS {
            return Err(TooLarge(format!("{MAX_COLUMNS} columns")));
        }
        self.columns.push(name);
        Ok(self.columns.len() - 1)
    }

    pub fn cells(&self) -> usize {
        self.rows.len() * self.columns.len()
    }
}

fn malformed(error: impl ToString) -> SnapshotError {
    Malformed(error.to_string())
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng};
    use serde_json::json;

    use super::*;

    fn read(text: &str) -> Result<Json, SnapshotError> {
        Table::read(text.as_bytes(), None, None).map(|it| json!([it.columns, it.rows]))
    }

    #[test]
    fn json_and_csv_become_tables() {
        for (text, table) in [
            ("[1, 2]", json!([["value"], [[1], [2]]])),
            ("1\n2\n", json!([["value"], [[1], [2]]])),
            (r#"{"value": [1, 2]}"#, json!([["value"], [[1], [2]]])),
            ("[]", json!([[], []])),
            (r#"{"a": 1}"#, json!([["a"], [[1]]])),
            (
                "{\"a\": 1}\r\n{\"b\": [2]}\r\n",
                json!([["a", "b"], [[1], [null, [2]]]]),
            ),
            (
                "\u{feff}ref, state\r\n1,\"a,b\"\r\n2,\r\n \r\n",
                json!([["ref", "state"], [["1", "a,b"], ["2", null]]]),
            ),
            ("\"ref\"\n\"a\"\n", json!([["ref"], [["a"]]])),
            ("ref\n1\n\n2\n", json!([["ref"], [["1"], [null], ["2"]]])),
            ("a\tb\n1\t2\n", json!([["a", "b"], [["1", "2"]]])),
            ("ref,state\n", json!([["ref", "state"], []])),
        ] {
            assert_eq!(read(text), Ok(table), "{text}");
        }
        let picked = Table::read(br#"{"data": [7]}"#, None, Some("/data")).unwrap();
        assert_eq!(picked.rows, [[Value::Int(7)]]);
    }

    #[test]
    fn what_is_no_table_is_not_an_empty_one() {
        for text in [
            "",
            " \n",
            "null",
            "[1, 2",
            "[1] oops",
            "Internal Server Error",
            "<html>\n<body>502</body>\n</html>",
            "sorry, try again",
            "Unauthorized\n",
            "[12345678901234567890123]",
            r#"{"count": 1, "value": [1]}"#,
            "a,b\n1\n",
            "a,A\n1,2\n",
            "\0",
        ] {
            assert!(matches!(read(text), Err(Malformed(_))), "{text}");
        }
        assert!(Table::read(b"{}", None, Some("/data")).is_err());
        let wide = Json::from_iter((0..=MAX_COLUMNS).map(|key| (key.to_string(), 1)));
        assert!(matches!(read(&wide.to_string()), Err(TooLarge(_))));
    }

    #[test]
    fn a_list_that_is_cut_short_is_never_a_shorter_list() {
        let mut rng = rand_chacha::ChaCha8Rng::seed_from_u64(1);
        for _ in 0..300 {
            let rows = (0..rng.random_range(1..6)).map(|n| json!({"a": n, "b": [n, "x]"]}));
            let text = Json::from_iter(rows).to_string();
            assert!(read(&text).is_ok());
            assert!(read(&text[..rng.random_range(0..text.len())]).is_err());
        }
    }
}
