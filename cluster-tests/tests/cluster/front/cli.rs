use std::process::{Command, Stdio};

use bson::doc;
use tailwater_cluster_tests::{Mongo, Node, Port, scratch_dir, tailwater_binary};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};

use super::program::{program, run, run_with_input, tailwater};

fn sql(node: &Node, format: &str, statements: &str) -> Command {
    tailwater(node, &["sql", "--format", format, "-e", statements])
}

#[tokio::test]
async fn a_table_is_aligned_and_cannot_drive_the_terminal() {
    let node = Node::started().await;
    let query = "SET statement_timeout = '1m'; SELECT * FROM (VALUES (1, chr(27) || '[2J'), (200, NULL)) AS t(n, s)";
    let expected = "SET\n\
        +-----+-----------+\n\
        |   n | s         |\n\
        +=================+\n\
        |   1 | \\u{1b}[2J |\n\
        | 200 | NULL      |\n\
        +-----+-----------+\n\
        (2 rows)\n";
    assert_eq!(run(sql(&node, "table", query)).await.ok(), expected);
}

#[tokio::test]
async fn json_nests_documents_verbatim_and_notices_go_to_standard_error() {
    let (node, mongo) = tokio::join!(Node::started(), Mongo::start());
    let document = doc! { "_id": 1, "z": 1.0, "a": { "n": 9_007_199_254_740_993_i64, "s": "\"é\"\n" } };
    mongo.create_collection("app.c").await.insert_one(document).await.unwrap();
    node.sql().await.follow(&mongo, "app.c", "t").await;

    let statements = "SYNC CDC TABLE t; ALTER CDC TABLE t PAUSE; SELECT doc, doc.z, doc.missing, _id FROM t";
    let ran = run(sql(&node, "json", statements)).await;
    assert!(ran.stderr.starts_with("notice: ") && ran.stderr.contains("paused"), "{ran:?}");
    let row = r#"{"doc":{"_id":1,"z":1.0,"a":{"n":9007199254740993,"s":"\"é\"\n"}},"z":1.0,"missing":null,"_id":"1"}"#;
    assert_eq!(ran.ok(), format!("{row}\n"));
}

#[tokio::test]
async fn json_keeps_every_column_and_every_digit() {
    let node = Node::started().await;
    let query = "SELECT 1 AS a, 2 AS a, '12345678901234567890.123456789'::DECIMAL(38, 9) AS d, 'NaN'::DOUBLE AS f, \
                 [1, NULL] AS l, named_struct('k', 'a\"b') AS s, true AS \"q\"\"\"";
    let row = r#"{"a":1,"a":2,"d":12345678901234567890.123456789,"f":"NaN","l":[1,null],"s":{"k":"a\"b"},"q\"":true}"#;
    assert_eq!(run(sql(&node, "json", query)).await.ok(), format!("{row}\n"));
}

#[tokio::test]
async fn csv_disarms_formulas_and_leaves_numbers_alone() {
    let node = Node::started().await;
    let query = "SELECT -5 AS \"=h\", '-1.5e3' AS b, '=1+1' AS c, '-2+3' AS d, ' @x' AS e, 'a;=1' AS f, \
                 'say \"hi\",' AS g, '' AS h, NULL AS i";
    let expected =
        "\"'=h\",b,c,d,e,f,g,h,i\n-5,-1.5e3,\"'=1+1\",\"'-2+3\",\"' @x\",\"a;=1\",\"say \"\"hi\"\",\",\"\",\n";
    assert_eq!(run(sql(&node, "csv", query)).await.ok(), expected);
    assert_eq!(run(sql(&node, "csv", "SELECT 1 AS n WHERE false")).await.ok(), "n\n");
}

#[tokio::test]
async fn infinite_times_are_printed() {
    let query = "SELECT 'infinity'::DATE AS d, 'infinity'::TIMESTAMP AS t";
    assert_eq!(run(sql(&Node::started().await, "csv", query)).await.ok(), "d,t\ninfinity,infinity\n");
}

#[tokio::test]
async fn a_file_gives_the_same_rows_however_it_was_saved() {
    let node = Node::started().await;
    let script = "-- it's a comment; really\nSET statement_timeout = '77s';;\n/* a /* nested; */ one; */\n\
                  select 'é;''' AS \"a;\", $x$;$$$x$ AS b, E'\\';' AS c;\nSHOW statement_timeout -- no semicolon";
    let utf16 = format!("\u{feff}{script}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let windows = format!("\u{feff}{}", script.replace('\n', "\r\n"));
    let dir = scratch_dir();
    let path = dir.path().join("script.sql");
    let expected = "{\"a;\":\"é;'\",\"b\":\";$$\",\"c\":\"';\"}\n{\"statement_timeout\":\"1m 17s\"}\n";
    for saved in [script.as_bytes().to_vec(), windows.into_bytes(), utf16] {
        std::fs::write(&path, &saved).unwrap();
        assert_eq!(run(tailwater(&node, &["sql", "--format=json", "-f", path.to_str().unwrap()])).await.ok(), expected);
        assert_eq!(run_with_input(tailwater(&node, &["sql", "--format=json"]), &saved).await.ok(), expected);
    }
    run_with_input(tailwater(&node, &["sql"]), b"SELECT 1;\nSELECT '\xe9';").await.fails(&["line 2", "UTF-8"]);
}

#[tokio::test]
async fn a_statement_may_straddle_two_reads_anywhere() {
    let node = Node::started().await;
    let statement = "SELECT/*;*/E'\\';'||$q$;$q$ AS v--;\n;";
    // Reads are 64 KiB, so blocks one byte longer put each byte of the statement at a boundary in turn.
    let block = format!("{statement:>0$}", (1 << 16) - 1) + "  ";
    let dir = scratch_dir();
    let path = dir.path().join("script.sql");
    std::fs::write(&path, block.repeat(statement.len() + 4)).unwrap();
    let output = run(tailwater(&node, &["sql", "--format=json", "-f", path.to_str().unwrap()])).await.ok();
    assert_eq!(output, "{\"v\":\"';;\"}\n".repeat(statement.len() + 4));
}

#[tokio::test]
async fn a_script_stops_at_its_first_failure_and_names_the_line() {
    let node = Node::started().await;
    let script = b"SELECT 1 AS n;\n\n-- next\nSET no_such = 1;\nSELECT 2 AS n;";
    let ran = run_with_input(tailwater(&node, &["sql", "--format=json"]), script).await;
    assert_eq!(ran.fails(&["error: standard input, statement at line 4", "no_such", "hint: "]).stdout, "{\"n\":1}\n");
    run(sql(&node, "json", "SELECT 'open")).await.fails(&["error: "]);
    run(tailwater(&node, &["sql", "-f", "missing.sql"])).await.fails(&["cannot read missing.sql"]);
}

#[tokio::test]
async fn a_pipe_is_answered_as_it_goes_and_may_close_early() {
    let node = Node::started().await;
    let mut command = tokio::process::Command::from(tailwater(&node, &["sql", "--format=json"]));
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).kill_on_drop(true);
    let mut child = command.spawn().unwrap();
    let mut stdin = child.stdin.take().unwrap();
    stdin.write_all(b"SELECT n FROM generate_series(1, 9000000000000000) AS s(n);\n").await.unwrap();
    let first = BufReader::new(child.stdout.take().unwrap()).lines().next_line().await.unwrap();
    assert_eq!(first.as_deref(), Some("{\"n\":1}"));
    drop(stdin);
    let output = child.wait_with_output().await.unwrap();
    assert!(output.status.success() && output.stderr.is_empty(), "{output:?}");
}

#[tokio::test]
async fn an_error_points_at_its_place_and_suggests_the_fix() {
    let node = Node::started().await;
    node.sql().await.run("CREATE CDC TABLE shop.orders (_id TEXT, doc JSON, PRIMARY KEY (_id) NOT ENFORCED)").await;
    for (statement, excerpt, meant) in [
        ("SELEC 1", "1 | SELEC 1\n    | ^^^^^\n", "SELECT"),
        ("SELECT '表' AS é,\n\t'表', _id FORM t", "2 |  '表', _id FORM t\n    |            ^^^^\n", "FROM"),
        (
            "SELECT 1 FROM shop.ordres",
            "1 | SELECT 1 FROM shop.ordres\n    |               ^^^^^^^^^^^\n",
            "shop.orders",
        ),
        ("SELECT 1 FROM orders", "|               ^^^^^^\n", "shop.orders"),
        ("SELECT _di FROM shop.orders", "|        ^^^\n", "_id"),
    ] {
        run(sql(&node, "table", statement)).await.fails(&[excerpt, &format!("hint: Did you mean {meant}?")]);
    }
    let ran = run(sql(&node, "table", "SELECT * FROM orders 5")).await.fails(&["|                      ^\n"]);
    assert!(!ran.stderr.contains("ORDER"), "{ran:?}");
    for statement in ["CRAETE LOCATION l WITH (PASWORD 'hush')", "ALTER LOCATON l SET (PW = 'hush')"] {
        let ran = run(sql(&node, "table", statement)).await.fails(&["syntax error"]);
        assert!(!ran.stderr.contains("hush"), "{ran:?}");
    }
}

#[tokio::test]
async fn bash_completes_commands_and_flags() {
    let script = r#"source <("$0" completions bash); COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1))
                    _tailwater tailwater "${COMP_WORDS[-1]}" "${COMP_WORDS[-2]}"; echo "${COMPREPLY[@]}""#;
    for (words, completed) in [(&["mi"][..], "mirror\n"), (&["mirror", "--ena"], "--enable-images\n")] {
        let mut bash = program("bash", &["-c", script]);
        bash.arg(tailwater_binary()).arg("tailwater").args(words);
        assert_eq!(run(bash).await.ok(), completed);
    }
}

#[tokio::test]
async fn a_server_that_is_not_there_is_named_with_the_fix() {
    let (node, nobody) = (Node::started().await, Port::reserve());
    let select =
        |servers: String| run(tailwater(&node, &["sql", "--format=csv", "-e", "SELECT 1 n", "--server", &servers]));
    select(nobody.to_string()).await.fails(&[&nobody.to_string(), "refused", "tailwater serve"]);
    select("no port".to_owned()).await.fails(&["host:port"]);
    assert_eq!(select(format!("{nobody}, {}", node.grpc)).await.ok(), "n\n1\n");
}
