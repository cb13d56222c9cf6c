use tailwater_model::Result;

use super::Kind::{BigInt, Text};
use super::{CATALOG_NAME, NAME, Reading, Row, View, views};

#[rustfmt::skip]
pub(super) static VIEWS: &[View] = &[
    View {
        name: "columns",
        columns: &[
            ("table_catalog", Text), ("table_schema", Text), ("table_name", Text), ("column_name", Text),
            ("ordinal_position", BigInt), ("column_default", Text), ("is_nullable", Text), ("data_type", Text),
        ],
        live_columns: &[],
        rows: |reading| Box::pin(columns(reading)),
    },
    View {
        name: "tables",
        columns: &[("table_catalog", Text), ("table_schema", Text), ("table_name", Text), ("table_type", Text)],
        live_columns: &[],
        rows: |reading| Box::pin(tables(reading)),
    },
];

async fn tables(Reading { catalog, .. }: Reading) -> Result<Vec<Row>> {
    let own = catalog.tables().map(|table| row![CATALOG_NAME, &*table.name.schema, &*table.name.name, "BASE TABLE"]);
    Ok(own.chain(views().map(|view| row![CATALOG_NAME, NAME, view.name, "VIEW"])).collect())
}

async fn columns(Reading { catalog, .. }: Reading) -> Result<Vec<Row>> {
    let column = |schema: &str, table: &str, position: i64, name: &str, nullable: &str, data_type: &str| {
        row![CATALOG_NAME, schema, table, name, position, None::<&str>, nullable, data_type]
    };
    let mut rows = Vec::new();
    for table in catalog.tables() {
        rows.extend((1..).zip(&table.columns).map(|(position, found)| {
            column(&table.name.schema, &table.name.name, position, &found.name, "NO", &found.column_type.to_string())
        }));
    }
    for view in views() {
        let found = (1..).zip(view.columns);
        rows.extend(
            found.map(|(position, (name, kind))| column(NAME, view.name, position, name, "YES", kind.types().1)),
        );
    }
    Ok(rows)
}
