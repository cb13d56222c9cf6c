//! Lists of column definitions.

use tailwater_model::ErrorKind;

use crate::fixture::Fixture;

#[tokio::test]
async fn every_usual_spelling_names_its_type() {
    let spellings = [
        ("bool", "boolean"),
        ("INT2", "smallint"),
        ("int NOT NULL", "integer"),
        ("LONG NULL", "bigint"),
        ("FLOAT(24)", "real"),
        ("FLOAT", "double precision"),
        ("DOUBLE PRECISION", "double precision"),
        ("DECIMAL", "numeric"),
        ("NUMERIC(10)", "numeric(10,0)"),
        ("NUMERIC(100, -2)", "numeric(100,-2)"),
        ("CHARACTER VARYING(20)", "text"),
        ("BYTEA", "bytea"),
        ("TIME(3) WITHOUT TIME ZONE", "time without time zone"),
        ("TIMESTAMP(6) WITH TIME ZONE", "timestamp with time zone"),
        ("DATETIME", "timestamp without time zone"),
        ("JSONB", "json"),
        ("UUID[]", "uuid[]"),
        ("INTEGER[3][3]", "integer[][]"),
        ("DATE ARRAY", "date[]"),
        ("ARRAY(INTERVAL)", "interval[]"),
    ];
    let columns = spellings.iter().enumerate().map(|(number, (spelling, _))| format!("c{number} {spelling}, "));
    let fixture = Fixture::new(1, 64 << 20).await;
    let key = "CONSTRAINT t_key PRIMARY KEY (c2, c1) NOT ENFORCED";
    fixture.client(0).lines(&format!("CREATE CDC TABLE t ({}{key})", columns.collect::<String>())).await;
    let table = fixture.world().table("t");
    let types: Vec<_> = table.columns.iter().map(|column| column.column_type.to_string()).collect();
    assert_eq!(types, spellings.map(|(_, name)| name));
    assert_eq!(table.key, ["c2", "c1"]);
    assert!(table.columns[2].not_null && !table.columns[3].not_null);
}

#[tokio::test]
async fn a_list_that_makes_no_sense_is_refused() {
    let client = Fixture::new(1, 64 << 20).await.client(0);
    for (list, kind, words) in [
        ("a INT, A TEXT", ErrorKind::Invalid, "column a is declared twice"),
        ("a INT, PRIMARY KEY (b)", ErrorKind::Invalid, "b, which is not a column"),
        ("a INT, PRIMARY KEY (a, a)", ErrorKind::Invalid, "a twice"),
        ("a INT PRIMARY KEY, b INT PRIMARY KEY", ErrorKind::Invalid, "PRIMARY KEY (a, b)"),
        ("a SERIAL", ErrorKind::Syntax, "The types are"),
        ("a NUMERIC(0)", ErrorKind::Syntax, "a precision from 1 to 1000"),
        ("a INT DEFAULT 1", ErrorKind::Unsupported, "DEFAULT"),
        ("a INT, UNIQUE (a)", ErrorKind::Unsupported, "UNIQUE"),
        ("a TIME WITH TIME ZONE", ErrorKind::Unsupported, "TEXT"),
        ("a INT[][][][][][][]", ErrorKind::LimitExceeded, "6 dimensions"),
    ] {
        client.refuses(kind, &[(&format!("CREATE CDC TABLE t ({list})"), words)]).await;
    }
}
