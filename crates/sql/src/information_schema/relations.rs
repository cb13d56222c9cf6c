use tailwater_model::{Result, TableKind};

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
    View {
        name: "views",
        columns: &[("table_catalog", Text), ("table_schema", Text), ("table_name", Text), ("view_definition", Text)],
        live_columns: &[],
        rows: |reading| Box::pin(definitions(reading)),
    },
];

async fn tables(Reading { catalog, .. }: Reading) -> Result<Vec<Row>> {
    let own = catalog.tables().map(|table| row![CATALOG_NAME, &*table.name.schema, &*table.name.name, "BASE TABLE"]);
    let defined = catalog.views().map(|view| row![CATALOG_NAME, &*view.name.schema, &*view.name.name, "VIEW"]);
    Ok(own.chain(defined).chain(views().map(|view| row![CATALOG_NAME, NAME, view.name, "VIEW"])).collect())
}

async fn definitions(Reading { catalog, .. }: Reading) -> Result<Vec<Row>> {
    Ok(catalog.views().map(|view| row![CATALOG_NAME, &*view.name.schema, &*view.name.name, &*view.text]).collect())
}

async fn columns(Reading { catalog, .. }: Reading) -> Result<Vec<Row>> {
    let column = |schema: &str, table: &str, position: i64, name: &str, nullable: &str, data_type: &str| {
        row![CATALOG_NAME, schema, table, name, position, None::<&str>, nullable, data_type]
    };
    let mut rows = Vec::new();
    let tables = catalog.tables().map(|table| (&table.name, &table.columns, table.kind == TableKind::Documents));
    for (name, columns, is_whole) in tables.chain(catalog.views().map(|view| (&view.name, &view.columns, false))) {
        rows.extend((1..).zip(columns).map(|(position, found)| {
            let nullable = if is_whole || found.not_null { "NO" } else { "YES" };
            column(&name.schema, &name.name, position, &found.name, nullable, &found.column_type.to_string())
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
