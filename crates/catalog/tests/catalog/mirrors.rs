use tailwater_catalog::mirrors::{Finding, Findings, MirrorCommand};
use tailwater_catalog::{Catalog, Command};
use tailwater_model::{ErrorKind, MirrorSpec, ObjectName, Pattern, Selection, TableName};

use crate::{at, decisions, run, with_location};

fn with_mirror(consistent: bool) -> Catalog {
    let mut catalog = with_location();
    let collections = Selection { include: Pattern::parse_list("db.$").unwrap(), exclude: Vec::new() };
    let spec = MirrorSpec {
        database: "db".into(),
        collections,
        enable_images: false,
        consistent,
        options: Default::default(),
    };
    let location = catalog.location("l").unwrap().id;
    run(
        &mut catalog,
        Command::Mirror(MirrorCommand::Create { name: "m".into(), if_not_exists: false, location, spec }),
    )
    .unwrap();
    catalog
}

fn found(catalog: &Catalog, names: &[&str], finding: Finding) -> Command {
    let (mirror, (skipped, down)) = (catalog.mirror("m").unwrap(), Default::default());
    let collections = names.iter().map(|name| (name.to_string(), finding.clone())).collect();
    Command::Mirror(MirrorCommand::Update(Findings {
        mirror: mirror.id,
        revision: mirror.revision,
        collections,
        skipped,
        down,
    }))
}

fn fresh(catalog: &Catalog, names: &[&str]) -> Command {
    found(catalog, names, Finding::Fresh { identity: None, position: at(1) })
}

fn complete(catalog: &mut Catalog, command: impl FnOnce(&Catalog) -> Command) {
    let command = command(catalog);
    let reply = run(catalog, command).unwrap();
    run(catalog, Command::FinishIntents(decisions(catalog, &reply))).unwrap();
}

#[test]
fn an_older_look_cannot_undo_a_newer_one() {
    let mut catalog = with_mirror(false);
    let older = found(&catalog, &["a"], Finding::Dropped);
    complete(&mut catalog, |catalog| fresh(catalog, &["a"]));
    assert_eq!(run(&mut catalog, older).unwrap_err().kind, ErrorKind::Fenced);
}

#[test]
fn tables_spread_over_the_shards_unless_the_mirror_is_consistent() {
    for (consistent, shards) in [(false, 3), (true, 1)] {
        let mut catalog = with_mirror(consistent);
        complete(&mut catalog, |catalog| fresh(catalog, &["a", "b"]));
        complete(&mut catalog, |catalog| fresh(catalog, &["c"]));
        assert_eq!(catalog.shards().count(), shards);
        assert_eq!(catalog.shards().map(|(_, placement)| placement.tables).sum::<u64>(), 3);
    }
}

#[test]
fn a_mirror_owns_its_tables_and_streams_and_leaves_none_behind() {
    let mut catalog = with_mirror(false);
    complete(&mut catalog, |catalog| fresh(catalog, &["a", "b"]));
    complete(&mut catalog, |catalog| fresh(catalog, &["a"]));
    assert_eq!((catalog.table_count(), catalog.streams().count()), (2, 2));

    let drop = |object| Command::Drop { object, if_exists: false };
    let table = ObjectName::CdcTable(TableName { schema: "m".into(), name: "b".into() });
    for object in [table.clone(), ObjectName::Stream("m.b".into()), ObjectName::Location("l".into())] {
        assert_eq!(run(&mut catalog, drop(object)).unwrap_err().kind, ErrorKind::InUse);
    }
    complete(&mut catalog, |catalog| found(catalog, &["b"], Finding::Dropped));
    complete(&mut catalog, |_| drop(table));
    complete(&mut catalog, |_| drop(ObjectName::Mirror("m".into())));
    assert_eq!((catalog.mirrors().count(), catalog.table_count(), catalog.streams().count()), (0, 0, 0));
    assert!(catalog.shards().all(|(_, placement)| placement.tables == 0));
}
